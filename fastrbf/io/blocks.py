"""The entries of a system's blocks."""

from itertools import count, takewhile

from ..dynamics.block import Block, Encoder
from ..dynamics.curve import Curve
from ..dynamics.transfer import Transfer
from .entries import Entries, Reader, under

_LONGEST = 2**31  # lag


def _curve_entries(curve: Curve) -> Entries:
    return {"centers": curve.centers, "width": curve.width, "weights": curve.weights}


def block_entries(block: Block) -> Entries:
    entries = {
        "a": block.filter.a,
        "b": block.filter.b,
        "delays": block.filter.delays,
        "middle": block.middle,
        "lags": block.lags,
        **under("curve", _curve_entries(block.curve)),
    }
    if (encoder := block.encoder) is None:
        return entries
    own = vars(encoder) | {"inverse": None} | under("inverse", _curve_entries(encoder.inverse))
    return entries | under("encoder", own)


def _read_curve(reader: Reader) -> Curve:
    centers, width = reader.floats("centers", None), float(reader.positive("width"))
    return Curve(centers, width, reader.floats("weights", 1 + len(centers)))


def _read_encoder(reader: Reader, order: int, inputs: int, outputs: int) -> Encoder:
    weights = reader.floats("weights", order, None, 1 + inputs)
    reader.require(weights.size, "weights", "is empty")
    output, middle = int(reader.integers("output", below=outputs)), float(reader.floats("middle"))
    inverse = _read_curve(reader["inverse"])
    return Encoder(output, middle, inverse, weights, reader.floats("level", order))


def _read_block(reader: Reader, inputs: int, outputs: int) -> Block:
    a, b = reader.floats("a", None), reader.floats("b", inputs, None)
    delays = tuple(reader.integers("delays", inputs, below=_LONGEST).tolist())
    lags = reader.integers("lags", None, below=_LONGEST).tolist()
    reader.require(b.size, "b", "is empty")
    reader.require(len(lags), "lags", "is empty")
    encoder = _read_encoder(reader["encoder"], len(a), inputs, outputs) if len(a) else None
    middle, curve = reader.floats("middle", inputs), _read_curve(reader["curve"])
    return Block(Transfer(a, b, delays), middle, curve, lags, encoder)


def read_blocks(reader: Reader, inputs: int, outputs: int) -> tuple[Block, ...]:
    folders = takewhile(lambda folder: "a" in folder, (reader[str(k)] for k in count()))
    return tuple(_read_block(folder, inputs, outputs) for folder in folders)
