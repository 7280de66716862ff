"""Classifies a photo with a pretrained ResNet-50."""
