"""Where images come from: downloads, folders, label sheets and arrays."""
