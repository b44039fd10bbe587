"""Simulated edits, shared by the tests of Fit Curves and Fix Edit Drift."""

import torch
from PIL import Image, ImageDraw, ImageFont
from support import coordinates

from mct_nodes.ops.resize import resize


def graded(image):
    return image ** torch.tensor([0.7, 0.9, 1.3]) * 0.9 + 0.04


def relit(image):
    down, across = coordinates(image)
    pool = (-((down - 0.3) ** 2 + (across - 0.3) ** 2) / 0.04).exp()
    return graded(image) * (0.6 + 0.4 * pool)


def drifted(image):
    """Warmer, more saturated and with lifted blacks, as an editor leaves a picture."""
    grey = image.mean(-1, keepdim=True)
    return (torch.lerp(grey, image, 1.1).clamp(0, 1) ** 1.08 * torch.tensor([0.97, 0.94, 0.89]) + 0.025).clamp(0, 1)


def disc(image, radius=0.17):
    down, across = coordinates(image)
    return (down - 0.6) ** 2 + (across - 0.65) ** 2 < radius**2


def headline(image):
    """True on the strokes of a line of text, [height, width, 1]."""
    height, width = image.shape[1:3]
    canvas = Image.new("1", (width, height))
    ImageDraw.Draw(canvas).text((width // 10, height // 12), "Spring sale", 1, ImageFont.load_default(height // 9))
    return torch.tensor(bytearray(canvas.convert("L").tobytes())).view(height, width, 1) > 0


def quarter(image):
    return resize(image, image.shape[1] // 4, image.shape[2] // 4)
