"""Saved models: versioned JSON that later releases must still open. docs/model-format.md describes it."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import DataError, LsqfitError
from lsqfit.expressions.evaluate import Computed
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, leaves, parameter, substituted
from lsqfit.expressions.write import IN_FULL, write
from lsqfit.linalg.precision import Precision
from lsqfit.model.curves import Curve, Design, FormulaCurve, LinearCurve
from lsqfit.model.families import FAMILIES
from lsqfit.model.predictor import FittedModel, Noise, Predictor, Weighting
from lsqfit.model.response import IDENTITY, LogResponse, Response
from lsqfit.results.base import Clock, MadeBy, plain

FORMAT, VERSION = "lsqfit-model", 3
_MOST_BITS = 1 << 20


def to_json(fitted: FittedModel) -> str:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "made_by": plain(fitted.made_by),
        "y": fitted.y,
        "level": fitted.level,
        "clock": fitted.clock and fitted.clock._asdict() | {"nanoseconds": str(fitted.clock.nanoseconds)},
        "time_unit": fitted.time_unit,
        "by": list(fitted.by),
        "computed": _computed_record(fitted.by),
        "groups": [{"key": list(key), **_predictor_record(each)} for key, each in fitted.usable().predictors.items()],
    }
    try:
        return json.dumps({**content, "checksum": _checksum(content)}, indent=1, allow_nan=False) + "\n"
    except ValueError:
        raise DataError("The model cannot be saved: the errors of some parameter are beyond 1e308.") from None


def from_json(data: bytes, name: str) -> FittedModel:
    try:
        content = json.loads(data)
        if content["format"] != FORMAT:
            raise ValueError
        if content["version"] > VERSION:
            raise DataError(
                f"{name} is a model of format version {content['version']}, and this lsqfit reads up to {VERSION}. "
                "Upgrade lsqfit."
            )
        if content.pop("checksum") != _checksum(content) or not content["groups"]:
            raise ValueError
        clock = content["clock"] and Clock(**content["clock"] | {"nanoseconds": int(content["clock"]["nanoseconds"])})
        predictors = {tuple(group["key"]): _predictor(group) for group in content["groups"]}
        by = tuple(_name(each, content) for each in content["by"])
        time_unit = content.get("time_unit", "day")
        made_by = content.get("made_by") and MadeBy(**content["made_by"])
        return FittedModel(content["y"], content["level"], clock, by, predictors, time_unit, made_by)
    except DataError:
        raise
    except (ArithmeticError, AttributeError, LookupError, LsqfitError, RecursionError, TypeError, ValueError):
        raise DataError(f"{name} is not a model from lsqfit fit --save, or has been damaged or edited since.") from None


def _checksum(content: Any) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True, separators=(',', ':')).encode()):08x}"


def _predictor_record(predictor: Predictor) -> dict[str, Any]:
    weighting, family = predictor.weighting, predictor.response.family
    return {
        "equation": _text(predictor.equation),
        "inputs": [{"name": name, "low": low, "high": high} for name, (low, high) in predictor.inputs.items()],
        "levels": {name: list(texts) for name, texts in predictor.levels.items()},
        "computed": _computed_record(predictor.levels),
        "sd": predictor.sd,
        "dof": predictor.dof,
        "weighting": weighting and {"kind": weighting.kind, "expression": _text(weighting.node)},
        "log_sign": predictor.response.sign if isinstance(predictor.response, LogResponse) else 0,
        "family": family and {"name": family.name, "has_link": family.is_transformed},
        "noise": predictor.noise and _noise_record(predictor.noise),
        "limits": predictor.limits,
        "curve": _curve_record(predictor.curve),
    }


def _predictor(record: dict[str, Any]) -> Predictor:
    weighting = record["weighting"]
    return Predictor(
        _curve(record["curve"]),
        _node(record["equation"]),
        {entry["name"]: (float(entry["low"]), float(entry["high"])) for entry in record["inputs"]},
        record["sd"],
        record["dof"],
        weighting and Weighting(weighting["kind"], _node(weighting["expression"])),
        _response(record),
        record.get("noise") and _noise(record["noise"]),
        {_name(name, record): tuple(texts) for name, texts in record.get("levels", {}).items()},
        limits=record.get("limits"),
    )


def _response(record: dict[str, Any]) -> Response:
    if family := record.get("family"):
        return FAMILIES[family["name"]](has_link=family["has_link"])
    return LogResponse(record["log_sign"]) if record["log_sign"] else IDENTITY


def _noise_record(noise: Noise) -> dict[str, Any]:
    driver = noise.driver
    return {
        "driver": driver if isinstance(driver, str) else "expression",
        "expression": None if isinstance(driver, str) else _text(driver),
        "at": noise.at.tolist(),
        "factors": noise.factors.tolist(),
        "dof": noise.dof,
        "shared": noise.is_shared,
    }


def _noise(record: dict[str, Any]) -> Noise:
    driver = _node(record["expression"]) if record["driver"] == "expression" else record["driver"]
    at, factors = np.array([record["at"], record["factors"]], float)
    return Noise(driver, at, factors, record["dof"], record.get("shared", False))


def _curve_record(curve: Curve) -> dict[str, Any]:
    if isinstance(curve, FormulaCurve):
        # A named model's parameter may share its name with a column.
        taken = leaves("column", curve.formula)
        tail = "_" * (1 + max(map(len, taken)))  # which makes a name longer than any column's
        symbols = {name: name + tail if name in taken else name for name in curve.values}
        return {
            "kind": "formula",
            "formula": _text(
                substituted(curve.formula, {parameter(old): parameter(new) for old, new in symbols.items()})
            ),
            "parameters": list(symbols.values()),
            "values": list(curve.values.values()),
            "factor": curve.factor.tolist(),
            "null_vectors": curve.null_vectors.tolist(),
        }

    def texts(values: Iterable[arb]) -> list[str]:
        return [value.mid().str(curve.bits * 302 // 1000 + 2, radius=False) for value in values]

    return {
        "kind": "linear",
        "terms": [_text(term) for term in curve.design.terms],
        "degree": curve.design.degree,
        "ranges": [list(ends) for ends in curve.ranges],
        "bits": curve.bits,
        "rank": curve.rank,
        "coefficients": texts(curve.coefficients),
        "inverse": [texts(row) for row in curve.inverse.tolist()],
        "null_vectors": [texts(vector) for vector in curve.null_vectors],
    }


def _curve(record: dict[str, Any]) -> Curve:
    if record["kind"] == "formula":
        names = record["parameters"]
        return FormulaCurve(
            substituted(_node(record["formula"]), {column(name): parameter(name) for name in names}),
            dict(zip(names, map(float, record["values"]), strict=True)),
            np.array(record["factor"], float),
            np.array(record["null_vectors"], float).reshape(-1, len(names)),
        )
    design = Design(tuple(map(_node, record["terms"])), record["degree"])
    if not 0 < record["bits"] <= _MOST_BITS or design.width != len(record["coefficients"]):
        raise ValueError
    with Precision(record["bits"]):
        return LinearCurve(
            design,
            [(float(low), float(high)) for low, high in record["ranges"]],
            list(map(arb, record["coefficients"])),
            arb_mat([list(map(arb, row)) for row in record["inverse"]]),
            [list(map(arb, vector)) for vector in record["null_vectors"]],
            record["rank"],
            record["bits"],
        )


def _computed_record(names: Iterable[str]) -> dict[str, str]:
    return {str(name): _text(name.node) for name in names if isinstance(name, Computed)}


def _name(name: str, record: dict[str, Any]) -> str:
    return Computed.of(name, _node(text)) if (text := record.get("computed", {}).get(name)) else name


def _text(node: Node) -> str:
    return write(node, IN_FULL)


def _node(text: str) -> Node:
    return parse(text, "The expression", is_ours=True)
