"""What each recipe is worth to a pretrained model. Nothing here imports orbitwise."""
