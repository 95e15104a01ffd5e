"""A system's state and its steps, as C."""

from ..dynamics.block import Block, Encoder
from ..dynamics.curve import Curve
from ..dynamics.structure import Structure
from .c_network import table


def _curve(name: str, curve: Curve) -> str:
    return f"""\
{table(f"{name}_centers", curve.centers)}
{table(f"{name}_weights", curve.weights)}
static double {name}(double z)
{{
    double v = {name}_weights[0] * z;
    for (int k = 0; k < {len(curve.centers)}; k++) {{
        const double distance = (z - {name}_centers[k]) / {float(curve.width)!r};
        v += {name}_weights[1 + k] * exp(-0.5 * distance * distance);
    }}
    return v;
}}
"""


def _encoding(
    name: str, encoder: Encoder, block: Block, column: int, outputs: int
) -> tuple[str, str]:
    """The tables, and the statements that give the oldest values of z."""
    order, steps, inputs = len(encoder.level), encoder.steps, len(block.middle)
    tables = [
        _curve(f"{name}_inverse", encoder.inverse),
        table(f"{name}_level", encoder.level),
        table(f"{name}_encoder", encoder.weights),
    ]
    statements = f"""\
    double oldest[{order}];
    for (int i = 0; i < {order}; i++)
        oldest[i] = {name}_level[i];
    for (int t = 0; t < {steps}; t++) {{
        const double *row = past[{steps} - t];
        const double own = {name}_inverse(row[{encoder.output}] - ({float(encoder.middle)!r}));
        for (int i = 0; i < {order}; i++) {{
            oldest[i] += {name}_encoder[i][t][0] * own;
            for (int j = 0; j < {inputs}; j++)
                oldest[i] += {name}_encoder[i][t][1 + j] * (row[{outputs} + j] - {name}_middle[j]);
        }}
    }}
    for (int i = 0; i < {order}; i++) {{
        past[{block.memory} - i][{column + 1}] = oldest[i];
        past[{block.memory} - i][{column}] = {name}_curve(oldest[i]);
    }}
"""
    return "\n".join([*tables, ""]), statements


def _block(name: str, block: Block, column: int, structure: Structure) -> str:
    (inputs, outputs), recursion, tables, oldest = structure.channels, block.recursion, "", ""
    if block.encoder is not None:
        tables, oldest = _encoding(name, block.encoder, block, column, outputs)
    return f"""\
{_curve(f"{name}_curve", block.curve)}
{table(f"{name}_middle", block.middle)}
{table(f"{name}_recursion", recursion)}
/* Fills the first row's columns {column + 1} and {column}: the filtered inputs, and their curve. */
static void {name}_advance(double past[][{structure.columns}])
{{
    double z = 0.0;
    for (int lag = 0; lag < {len(recursion)}; lag++)
        for (int j = 0; j < {inputs}; j++)
            z += {name}_recursion[lag][j] * (past[lag][{outputs} + j] - {name}_middle[j]);
    for (int lag = 1; lag <= {block.filter.order}; lag++)
        z += {name}_recursion[lag][{inputs}] * past[lag][{column + 1}];
    past[0][{column + 1}] = z;
    past[0][{column}] = {name}_curve(z);
}}

{tables}/* Estimates those columns of the past from the measured ones. */
static void {name}_start(double past[][{structure.columns}])
{{
{oldest}    for (int lag = {block.memory - block.filter.order}; lag > 0; lag--)
        {name}_advance(past + lag);
}}

"""


def stepping(structure: Structure, name: str) -> str:
    """Defines the state, and the functions that observe and step. They call `name_predict`."""
    (inputs, outputs), lags = structure.channels, structure.max_lag
    u = f"const double u[{inputs}], " * bool(inputs)
    take_u = f"    for (int k = 0; k < {inputs}; k++)\n        s->past[0][{outputs} + k] = u[k];\n"
    names = [f"{name}_block{k}" for k in range(len(structure.blocks))]
    blocks = zip(names, structure.blocks, structure.block_columns, strict=True)
    hidden = "".join(
        f"    if (s->was_measured)\n        {own}_start(s->past);\n    {own}_advance(s->past);\n"
        for own in names
    )
    flag, measured, predicted = "", "", ""
    if names:
        flag = "    int was_measured; /* whether the other columns are yet to be estimated */\n"
        measured, predicted = (f"    s->was_measured = {value};\n" for value in (1, 0))
    return f"""\
/* Row k starts with the outputs and then the inputs of k steps ago. */
typedef struct {{
    double past[{lags + 1}][{structure.columns}];
{flag}}} {name}_state;

/* For each regressor, its row and its column in past. */
{table(f"{name}_sources", structure.sources, "int")}
{"".join(_block(*own, structure) for own in blocks)}\
/* Records one measured step. Call it {lags} times, from the oldest, before the first step. */
void {name}_observe({name}_state *s, {u}const double y[{outputs}])
{{
{take_u * bool(inputs)}    for (int o = 0; o < {outputs}; o++)
        s->past[0][o] = y[o];
    for (int lag = {lags}; lag > 0; lag--)
        for (int k = 0; k < {structure.columns}; k++)
            s->past[lag][k] = s->past[lag - 1][k];
{measured}}}

/* Takes one step of the free run, and fills y. */
void {name}_step({name}_state *s, {u}double y[{outputs}])
{{
    double x[{structure.width}];
{take_u * bool(inputs)}{hidden}    for (int k = 0; k < {structure.width}; k++)
        x[k] = s->past[{name}_sources[k][0]][{name}_sources[k][1]];
    {name}_predict(x, y);
    {name}_observe(s, {"u, " * bool(inputs)}y);
{predicted}}}
"""
