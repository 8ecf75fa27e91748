"""Runs the tutorial's commands, and photographs parts of the reports that they write."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageChops, ImageOps

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, MARGIN = 900, 16

# Each picture's report, the heading at which it starts, the one that ends it, and its most height.
PICTURES = {
    "report": ("why.html", "<h1>", "<h2>Train with it", 1200),
    "tutorial_data": ("data.html", "<h1>", "<h2>In full", 447),
    "tutorial_ranking": ("why.html", "<h2>Ranking", "<h2>Which classes merge", 1200),
    "tutorial_merges": ("why.html", "<h2>Which classes merge", "<h2>Details", 1200),
    "tutorial_check": ("check.html", "<h1>", "<h2>Changes", 1200),
    "tutorial_audit": ("plain.html", "<h2>By transformation", "<h2>Where it fails", 1200),
}


def run_tutorial(folder):
    """The output is shown, so that the figures in the text can be checked against it."""
    text = (DOCS / "tutorial.md").read_text("utf-8")
    for line in re.findall(r"(?m)^orbitwise (.*\bdemo\b.*)", text):
        command = [sys.executable, "-m", "orbitwise", *shlex.split(line)]
        subprocess.run(command, cwd=folder, check=True)


def photograph(folder, name):
    report, start, end, height = PICTURES[name]
    head, body = (folder / report).read_text("utf-8").split("<main>")
    page, shot = folder / "part.html", folder / "part.png"
    page.write_text(f"{head}<main>{body[body.index(start) :].split(end)[0]}", "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-lcd-text"]
    flags += [f"--user-data-dir={folder / 'profile'}", f"--window-size={WIDTH},{2 * height}"]
    flags += ["--hide-scrollbars"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    browser = shutil.which("chromium") or "google-chrome"
    command = [browser, *flags, f"--screenshot={shot}", page.as_uri()]
    subprocess.run(command, check=True, capture_output=True)
    picture = trimmed(Image.open(shot).convert("RGB").crop((0, 0, WIDTH, height)))
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(
        DOCS / f"images/{name}.png", optimize=True
    )


def trimmed(image):
    background = image.getpixel((0, 0))
    content = ImageChops.difference(image, Image.new("RGB", image.size, background)).getbbox()
    return ImageOps.expand(image.crop(content), MARGIN, background)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        run_tutorial(Path(temporary))
        for picture in PICTURES:
            photograph(Path(temporary), picture)
