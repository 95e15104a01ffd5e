"""A `Network` as a C function."""

import math
import textwrap
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..basis.kernels import Gaussian
from ..network.bounds import Bounds
from ..network.embedding import Embedding
from ..network.maps import InputMap, OutputMap, table_of
from ..network.network import Expansion, Network

# Each kernel's value at u, as in `basis.kernels`.
RADIAL = {
    "gaussian": "exp(-u)",
    "thin_plate_spline": "u > 0.0 ? 0.5 * u * log(u) : 0.0",
    "matern52": "u > 1e6 ? 0.0 : (1.0 + sqrt(10.0 * u) + u * (10.0 / 3.0)) * exp(-sqrt(10.0 * u))",
    "matern32": "u > 1e6 ? 0.0 : (1.0 + sqrt(6.0 * u)) * exp(-sqrt(6.0 * u))",
    "matern12": "exp(-sqrt(2.0 * u))",
    "wendland_c2": "u > 1.0 ? 0.0 : pow(1.0 - sqrt(u), 4) * (4.0 * sqrt(u) + 1.0)",
    "wendland_c4": "u > 1.0 ? 0.0 : pow(1.0 - sqrt(u), 6) * (35.0 / 3.0 * u + 6.0 * sqrt(u) + 1.0)",
    "inverse_quadratic": "1.0 / (1.0 + u)",
    "inverse_multiquadric": "1.0 / sqrt(1.0 + u)",
    "multiquadric": "-sqrt(1.0 + u)",
    "linear": "-sqrt(u)",
    "cubic": "u * sqrt(u)",
    "quintic": "-u * u * sqrt(u)",
    "squared_distance": "u",
    "distance": "sqrt(u)",
    "log_distance": "u > 1e-29 ? 0.5 * log(u) : -1e30",
}


class GaussianLessOne(Gaussian):
    """`exp(−u) − 1`, which only exported C evaluates. It keeps the digits of a very wide node."""

    name = "gaussian_less_one"


_FORMULAS = RADIAL | {GaussianLessOne.name: "expm1(-u)"}


def _braced(values: list | float) -> str:
    if isinstance(values, list):
        return "{" + ", ".join(map(_braced, values)) + "}"
    return repr(values)  # the shortest digits that give the same double


def table(name: str, values: ArrayLike, kind: str = "double") -> str:
    """A constant array, which must not be empty."""
    array = np.asarray(values)
    rows = map(_braced, array.tolist()) if array.ndim > 1 else [_braced(array.tolist())[1:-1]]
    body = ",\n".join(
        textwrap.fill(
            row, 96, initial_indent=" " * 4, subsequent_indent=" " * 5, break_on_hyphens=False
        )
        for row in rows
    )
    return f"static const {kind} {name}{''.join(f'[{n}]' for n in array.shape)} = {{\n{body}\n}};\n"


def _expansion(name: str, expansion: Expansion) -> str:
    (count, axes), outputs = expansion.points.shape, len(expansion.weights)
    scale = "[j][k]" if expansion.scale.ndim == 2 else "[k]"
    return f"""\
{table(f"{name}_centers", expansion.points)}
{table(f"{name}_scales", expansion.scale)}
{table(f"{name}_weights", expansion.weights.T)}
/* Adds {count} weighted {expansion.kernel.name} nodes at z to sum. */
static void {name}(const double z[{axes}], double sum[{outputs}])
{{
    for (int j = 0; j < {count}; j++) {{
        double u = 0.0;
        for (int k = 0; k < {axes}; k++) {{
            const double step = ({name}_centers[j][k] - z[k]) * {name}_scales{scale};
            u += step * step;
        }}
        const double value = {_FORMULAS[expansion.kernel.name]};
        for (int o = 0; o < {outputs}; o++)
            sum[o] += {name}_weights[j][o] * value;
    }}
}}
"""


def _plain(name: str, network: Network) -> list[str]:
    """`F` in `Network`'s formula."""
    axes, outputs = len(network.middle), network.outputs
    envelope = replace(network.envelope, weights=network.envelope.weights[:1])  # one serves all
    expansions = {"nodes": network.nodes, "envelope": envelope, "offset": network.offset}
    parts = [_expansion(f"{name}_{key}", e) for key, e in expansions.items() if len(e.points)]
    calls = [f"    {name}_nodes(z, f);"] * bool(len(network.nodes.points))
    if len(network.envelope.points):
        calls += [
            "    double log_height = 0.0; /* the envelope vanishes at the boundary */",
            f"    {name}_envelope(z, &log_height);",
            f"    for (int o = 0; o < {outputs}; o++)",
            f"        f[o] *= {float(network.gain)!r} * exp(log_height);",
        ]
    calls += [f"    {name}_offset(z, f); /* meets the boundary values */"] * bool(
        len(network.offset.points)
    )
    body = "".join(f"{line}\n" for line in calls)
    function = f"""\
/* The model before its symmetry and its maps. */
static void {name}_plain(const double z[{axes}], double f[{outputs}])
{{
    for (int o = 0; o < {outputs}; o++) {{
        f[o] = {name}_affine[o][0];
        for (int k = 0; k < {axes}; k++)
            f[o] += {name}_affine[o][1 + k] * (z[k] - {name}_middle[k]);
    }}
{body}}}
"""
    return [
        *parts,
        table(f"{name}_middle", network.middle),
        table(f"{name}_affine", network.affine),
        function,
    ]


def _embedding(embedding: Embedding | None) -> str:
    """The statements that give e from x."""
    if embedding is None:
        return "    const double *e = x;\n"
    lines = [f"    double e[{len(embedding.owners)}] = {{0.0}};"]
    cosine = embedding.cosines.start
    for k, (period, origin, levels) in enumerate(table_of(embedding).T.tolist()):
        if levels:
            none, is_level = (
                embedding.indicators[k].start,
                f"-0.5 <= x[{k}] && x[{k}] < {levels - 0.5}",
            )
            lines.append(f"    e[{none} + ({is_level} ? (int)(x[{k}] + 1.5) : 0)] = 1.0;")
        elif period == np.inf:
            lines.append(f"    e[{k}] = x[{k}];")
        else:
            radius = period / math.tau
            angle = f"(fmod(x[{k}], {period!r}) - ({origin!r})) / {radius!r}"
            lines += [
                f"    e[{k}] = {radius!r} * sin({angle});",
                f"    e[{cosine}] = {radius!r} * cos({angle});",
            ]
            cosine += 1
    return "\n".join([*lines, ""])


def _bounds(bounds: Bounds | None) -> str:
    """The statements that clamp y."""
    return "".join(
        f"""\
    if ({sign} * (y[{o}] - ({bound!r})) < {width!r}) {{
        const double t = fmax({sign} * (y[{o}] - ({bound!r})) / {width!r}, 0.0);
        y[{o}] = {bound!r} + {sign} * {width!r} * t * t * t * (6.0 + t * (3.0 * t - 8.0));
    }}
"""
        for o, (low, high, width) in enumerate(table_of(bounds).T.tolist())
        for bound, sign in ((low, 1.0), (high, -1.0))
        if math.isfinite(bound)
    )


def _input_map(name: str, mapping: InputMap | None) -> tuple[list[str], str]:
    """The tables, and the statements that give z from e."""
    if mapping is None:
        return [], "    const double *z = e;\n"
    target, count = "z" if mapping.turn is None else "bent", len(mapping.anchor)
    lines = [f"    double {target}[{count}];"]
    for k, (anchor, bend) in enumerate(
        zip(mapping.anchor.tolist(), mapping.bend.tolist(), strict=True)
    ):
        offset = f"e[{k}] - ({anchor!r})"
        value = f"{bend!r} * asinh(({offset}) / {bend!r})" if bend < np.inf else offset
        lines.append(f"    {target}[{k}] = {value};")
    if mapping.turn is None:
        return [], "\n".join([*lines, ""])
    lines += [
        f"    double z[{mapping.turn.shape[1]}] = {{0.0}};",
        f"    for (int k = 0; k < {count}; k++)",
        f"        for (int a = 0; a < {mapping.turn.shape[1]}; a++)",
        f"            z[a] += bent[k] * {name}_turn[k][a];",
    ]
    return [table(f"{name}_turn", mapping.turn)], "\n".join([*lines, ""])


def _symmetry(name: str, network: Network) -> tuple[list[str], str]:
    """The tables, and the statements that give y from z."""
    axes, outputs, first = len(network.middle), network.outputs, f"    {name}_plain(z, y);\n"
    if len(network.signs) == 1:
        return [], first
    values = {
        "origin": network.origin,
        "transforms": network.transforms[1:],
        "signs": network.signs[1:],
    }
    return (
        [table(f"{name}_{key}", value.astype(float)) for key, value in values.items()],
        first
        + f"""\
    for (int g = 0; g < {len(network.signs) - 1}; g++) {{ /* the other images under the symmetry */
        double image[{axes}], f[{outputs}];
        for (int k = 0; k < {axes}; k++) {{
            double moved = 0.0;
            for (int j = 0; j < {axes}; j++)
                moved += {name}_transforms[g][k][j] * (z[j] - {name}_origin[j]);
            image[k] = {name}_origin[k] + moved;
        }}
        {name}_plain(image, f);
        for (int o = 0; o < {outputs}; o++)
            y[o] += {name}_signs[g] * f[o];
    }}
""",
    )


def _output_map(mapping: OutputMap | None) -> str:
    """The statements that map y back."""
    if mapping is None:
        return ""
    rows = table_of(mapping).T.tolist()
    return "".join(
        f"""\
    {{
        const double inside = fmin(fmax(y[{o}], {low!r}), {high!r});
        y[{o}] = {anchor!r} + {gain!r} * (sinh(inside) + cosh(inside) * (y[{o}] - inside));
    }}
"""
        if bend < np.inf
        else f"    y[{o}] += {anchor!r};\n" * (anchor != 0)
        for o, (anchor, bend, gain, low, high) in enumerate(rows)
    )


def network_source(
    network: Network, name: str, function: str, comment: str, linkage: str = ""
) -> str:
    """Defines `void function(const double x[inputs], double y[outputs])`. All else is static, and
    begins with `name`."""
    turn, mapped = _input_map(name, network.input_map)
    group, summed = _symmetry(name, network)
    arguments = f"const double x[{network.inputs}], double y[{network.outputs}]"
    head = f"/* {comment} */\n{linkage}void {function}({arguments})\n"
    back = _output_map(network.output_map) + _bounds(network.bounds)
    body = f"{{\n{_embedding(network.embedding)}{mapped}{summed}{back}}}\n"
    return "\n".join([*_plain(name, network), *turn, *group, head + body])
