"""Video files in the forms that cameras write, whole or damaged."""

from fractions import Fraction

import av


def encode(path, frames, codec="libx264", pixels="yuv420p", times=None, options=None, prepare=None):
    """Frames are BGR or 16-bit arrays, at 25 FPS or at `times` in ms. `prepare` may add to the container."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options or {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        stream.codec_context.time_base = base = Fraction(1, 1000 if times else 25)
        if prepare:
            prepare(container, stream)
        for index, array in enumerate(frames):
            layout = "bgr24" if array.itemsize == 1 else "gray16le" if array.ndim == 2 else "rgb48le"
            frame = av.VideoFrame.from_ndarray(array, layout)
            frame.pts, frame.time_base = times[index] if times else index, base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def zero_frames(path, numbers):
    """Zero the bytes of these frames, counted in the order in which they are shown."""
    with av.open(str(path)) as container:
        packets = sorted((one.pts, one.pos, bytes(one)) for one in container.demux(video=0) if one.size)
    content = bytearray(path.read_bytes())
    for _, position, payload in (packets[number] for number in numbers):
        start = content.index(payload, position)
        content[start : start + len(payload)] = bytes(len(payload))
    path.write_bytes(content)
    return path
