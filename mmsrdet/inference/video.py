"""Reading and writing video files a frame at a time, with PyAV. Pixels are (H, W, 3) 8-bit BGR.

OpenCV's reader would not do: it cannot tell a damaged or cut-short file from one whose sound outlasts its picture.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import av.logging
import cv2
import numpy as np

from ..datasets.images import oriented
from ..errors import InputError
from ..files import replacing

# From the signs of a display matrix's a, b, c and d to the EXIF orientation that turns or mirrors alike.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_USUAL_RATE = Fraction(25)
_SLACK = 1.0  # seconds by which a whole file may fall short of the length that it states
_TICK = Fraction(1, 90_000)  # of the times that are written
_BT601 = 6  # FFmpeg's number for the colour space that frames are converted to


class Frame(NamedTuple):
    number: int  # from 0
    time: float  # seconds since the first frame
    pixels: np.ndarray


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """The level, source and text of each error that FFmpeg logs in this thread. Some it reports in no other way."""
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)


def _orientation(frame: av.VideoFrame) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[:5]).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


class VideoReader:
    """One pass over a file's frames, turned as a player shows them. Close it afterwards.

    Attributes:
        rate: frames a second, on average.
        length: how many frames the file says it has, if it does.
        pixel_aspect: a pixel's width over its height.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.frames_read = 0
        self._damaged_at: int | None = None
        self._packets_read = 0
        self._seconds_read = 0.0  # of any stream
        try:
            with _logged_errors() as errors:  # a short file is read to its end already here
                self._file = av.open(str(path))
        except FileNotFoundError:
            raise InputError(f"{path}: the video is missing") from None
        except av.FFmpegError as error:
            raise InputError(f"{path}: is damaged or cut short, or is no video ({error.strerror})") from None
        self._note_errors(errors)
        films = [one for one in self._file.streams.video if not one.disposition & one.disposition.attached_pic]
        if not films:
            self.close()
            raise InputError(f"{path}: holds no video")
        self._stream = films[0]
        self._stream.codec_context.thread_count = 1  # with threads for slices, H.264 marks no frame as corrupt
        rate = self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE
        self.rate = Fraction(rate.numerator, rate.denominator)
        self.length = self._stream.frames or None
        aspect = self._stream.sample_aspect_ratio or 1
        self.pixel_aspect = Fraction(aspect.numerator, aspect.denominator)

    def close(self) -> None:
        self._file.close()

    def frames(self) -> Iterator[Frame]:
        """Every frame that can be decoded, also after damage. `check_whole` then tells of any."""
        orientation, start, time = 1, 0.0, float(-1 / self.rate)
        for frame in self._decoded():
            if frame.is_corrupt:
                self._note_damage()
            stated = self._stated_time(frame)
            if not self.frames_read:
                orientation, start = _orientation(frame), stated or 0.0
                self.pixel_aspect **= -1 if orientation > 4 else 1
            # Times may be absent, or start again where recordings were joined.
            if stated is None or stated - start <= time:
                time += float(1 / self.rate)
            else:
                time = stated - start
            self.frames_read += 1
            yield Frame(self.frames_read - 1, max(time, 0.0), oriented(frame.to_ndarray(format="bgr24"), orientation))

    def check_whole(self) -> None:
        """Raise if `frames`, which has ended, met damage or ended early."""
        done = f"the {self.frames_read} frames that could be read were done"
        if not self.frames_read:
            raise InputError(f"{self.path}: no frame of the video can be decoded")
        if self._is_cut_short():
            raise InputError(f"{self.path}: the video is cut short or lacks frames; {done}")
        if self._damaged_at is not None:
            raise InputError(
                f"{self.path}: the video is damaged or cut short, from frame {self._damaged_at} on; {done}"
            )

    def _stated_time(self, frame: av.VideoFrame) -> float | None:
        # AVI stores only the order of decoding, and FFmpeg's guess at the time of showing can be frames off.
        ticks = frame.dts if self._file.format.name == "avi" else frame.pts
        return None if ticks is None or not self._stream.time_base else float(ticks * self._stream.time_base)

    def _is_cut_short(self) -> bool:
        kinds = self._file.format.name.split(",")
        if "mp4" in kinds:  # its index leaves out what a trim has dropped, which its count does not
            return self._packets_read < sum(entry.size > 0 for entry in self._stream.index_entries)
        if "avi" in kinds:  # it also counts the frames that repeat the last one and have no packet
            return self._seconds_read * self.rate < (self.length or 0) - 1.5
        return self._seconds_read < (self._file.duration or 0) / av.time_base - max(_SLACK, 2 / float(self.rate))

    def _note_damage(self) -> None:
        if self._damaged_at is None:
            self._damaged_at = self.frames_read

    def _note_errors(self, errors: list[tuple[int, str, str]]) -> None:
        """Only the container's own count. Decoders also complain of what is harmless, such as a camera's own tags."""
        if any(source == self._file.format.name for _, source, _ in errors):
            self._note_damage()

    def _packets(self) -> Iterator[av.Packet]:
        packets = self._file.demux()
        while True:
            try:
                with _logged_errors() as errors:
                    packet = next(packets, None)
            except av.FFmpegError:
                self._note_damage()
                return
            self._note_errors(errors)
            if packet is None:
                return
            if (ticks := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                self._seconds_read = max(self._seconds_read, float((ticks + (packet.duration or 0)) * packet.time_base))
            if packet.size and packet.stream_index == self._stream.index:
                self._packets_read += 1
                if packet.is_corrupt:
                    self._note_damage()
                yield packet

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            yield from self._decode(packet)
        yield from self._decode(None)  # the frames that the decoder has held back

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self._stream.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return []


class VideoWriter:
    """An H.264 MP4 file with the timing of `source`. It replaces `path` on closing, if it has a frame."""

    def __init__(self, path: Path, source: VideoReader) -> None:
        self.path, self._source = path.absolute(), source  # FFmpeg would take "a:b" for a protocol
        self._closing = ExitStack()
        self._stream: av.VideoStream | None = None
        self._ticks = -1

    def add(self, pixels: np.ndarray, time: float) -> None:
        """`time` is in seconds. A frame of another size than the first is resized to it."""
        height, width = pixels.shape[:2]
        # The form of H.264 that every player opens needs even sides.
        even = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), format="bgr24")
        self._ticks = max(round(time / _TICK), self._ticks + 1)
        picture.pts, picture.time_base = self._ticks, _TICK
        if self._stream is None:
            self._stream = self._start(picture.width, picture.height)
        self._file.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._closing:
            if self._stream is not None:
                self._file.mux(self._stream.encode(None))

    def _start(self, width: int, height: int) -> av.VideoStream:
        partial = self._closing.enter_context(replacing(self.path))
        self._file = self._closing.enter_context(av.open(str(partial), "w", "mp4", options=dict(movflags="faststart")))
        # With B-frames, an MP4 file of uneven times would state too short a length.
        options = dict(preset="veryfast", crf="20", bf="0")
        stream = self._file.add_stream("h264", self._source.rate.limit_denominator(1001), options)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        stream.codec_context.time_base, stream.codec_context.colorspace = _TICK, _BT601
        stream.codec_context.sample_aspect_ratio = self._source.pixel_aspect
        return stream
