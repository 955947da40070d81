"""The bundled clip, credited in demo_clip.md."""

from pathlib import Path

from siamedge.runtime.geometry import Box

DEMO_CLIP = Path(__file__).with_name("demo_clip.mp4")
DEMO_BOX: Box = (669.0, 257.0, 45.0, 114.0)  # the walker in the leather jacket, model-labeled
DEMO_LAST_BOX: Box = (664.0, 126.0, 23.0, 72.0)  # the same walker in the last frame
