"""Backbones, the Mha2d layer and LeNet."""
