"""Where images come from: downloads, and users' folders, label sheets and arrays; and their copies."""
