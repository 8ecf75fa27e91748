"""Pipelines that are objects of torchvision, timm, kornia or albumentations, or hold such."""
