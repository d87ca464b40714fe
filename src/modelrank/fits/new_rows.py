"""What a fit needs to know of the rows of a test frame: their response, offset, weights and groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from numpy.typing import NDArray

from modelrank.core.errors import InputError
from modelrank.fits.fit import Fit, Floats, Rows, floats, offset_of

_NUMPY = patsy.EvalEnvironment([{**vars(np), "np": np, "numpy": np}])
_SLACK = 1e-6  # statsmodels may have taken a logarithm in Float32
_N_EXAMPLES = 5


def held_out_rows(name: str, result: Any, fit: Fit, test: Any) -> Rows:
    """Every row of the test frame, or else an error."""
    new = NewRows(name, result, test)
    model = result.model
    if getattr(model, "formula", None) is None or not hasattr(model.data.frame, "loc"):
        raise new.refusal("it was not fitted by a formula on a pandas frame")
    with np.errstate(all="ignore"):
        y, trials = new.response()
        weights = None if fit.rows.weights is None else new.weights() * trials
        offset = None if offset_of(model) is None else new.offset()
        rows = Rows(y, fit.predict(new), weights, offset)
    for values in (rows.y, rows.fitted, rows.weights, rows.offset):
        if values is not None:
            new.require(np.isfinite(values))
    return rows


@dataclass(frozen=True)
class NewRows:
    """statsmodels keeps only the values of an offset, weights or groups. So their column is found by those values."""

    name: str
    result: Any
    test: Any

    def refusal(self, cause: str, remedy: str = "") -> InputError:
        return InputError(
            f"{self.name!r} cannot predict the test rows: {cause}. {remedy or 'Build its test rows by hand.'}"
        )

    def require(self, is_usable: NDArray[np.bool_]) -> None:
        lost = self.test.index[~is_usable]
        if len(lost):
            examples = ", ".join(map(str, lost[:_N_EXAMPLES]))
            raise self.refusal(
                f"a value is missing or out of range in {len(lost)} of them (index {examples})",
                "Fill it in, or drop those rows from the test frame, so that all fits lose the same ones.",
            )

    def predict(self, **options: Any) -> Floats:
        try:
            predicted = self.result.predict(self.test, **options)
        except Exception as error:  # statsmodels passes on whatever the formula raises
            cause = _first_line(error.__cause__ or error)
            raise self.refusal(cause, "Give the test frame the columns and levels of the training data.") from error
        return floats(predicted.reindex(self.test.index))

    def response(self) -> tuple[Floats, Floats]:
        """y, and each row's number of trials, which is 1 unless the response counts successes and failures."""
        model = self.result.model
        left_side = str(model.formula).partition("~")[0].strip()
        try:
            known = patsy.dmatrix(f"0 + {left_side}", model.data.frame, _NUMPY, return_type="dataframe")
            new = patsy.dmatrix(known.design_info, self.test, return_type="dataframe")
        except Exception as error:  # patsy passes on some errors of pandas
            raise self.refusal(
                f"its response {left_side} cannot be evaluated ({_first_line(error)})",
                "Make the response a column of both frames, of one type.",
            ) from error
        known_y, _ = _proportions(floats(known[known.index.isin(model.data.row_labels)]))
        if not _are_same(known_y, np.nan_to_num(model.endog)):
            raise self.refusal("its response is not what its formula now gives", "Make it a column, and refit.")
        return _proportions(floats(new.reindex(self.test.index)))

    def offset(self) -> Floats:
        """With the logarithm of any exposure."""
        model = self.result.model
        total = np.zeros(len(self.test))
        if getattr(model, "offset", None) is not None:
            total += self._numbers_like(model.offset, "offset", floats, np.log)
        if getattr(model, "exposure", None) is not None:
            total += self._numbers_like(model.exposure, "exposure", np.log)
        return total

    def weights(self) -> Floats:
        model = self.result.model
        known = model.var_weights if hasattr(model, "var_weights") else model.weights
        return self._column_like(floats(known), "weights")

    def design_like(self, design: Floats, what: str) -> Floats:
        return np.column_stack([self._column_like(column, what) for column in floats(design).T])

    def labels_like(self, labels: Any, what: str) -> list[Any]:
        known = list(labels)
        names = [name for name, column in self._training().items() if list(column) == known]
        found = [self._column(name, what) for name in names]
        self._require_one(what, found, lambda one, other: one.equals(other))
        self.require(found[0].notna().to_numpy())
        return list(found[0])

    def _column_like(self, known: Floats, what: str) -> Floats:
        if np.ptp(known) == 0:
            return np.full(len(self.test), known[0])
        return self._numbers_like(known, what, floats)

    def _numbers_like(self, known: Any, what: str, *transforms: Callable[[Floats], Floats]) -> Floats:
        found = [
            transform(self._new_numbers(name, what))
            for name, column in self._training().select_dtypes(["number", "bool"], "timedelta").items()
            for transform in transforms
            if _are_same(transform(_numbers(column)), floats(known))
        ]
        self._require_one(what, found, _are_same)
        return found[0]

    def _require_one(self, what: str, found: list[Any], agree: Callable[[Any, Any], bool]) -> None:
        if not found:
            raise self.refusal(f"no column of its data holds its {what}", "Add one to both frames, and refit.")
        if not all(agree(found[0], other) for other in found):
            raise self.refusal(
                f"several columns of its data could be its {what}, and they differ in the test frame",
                "Drop the others from the training data, and refit.",
            )

    def _column(self, name: str, what: str) -> Any:
        if name not in self.test.columns:
            raise self.refusal(f"the test frame lacks the column {name!r}, which holds its {what}", "Add it.")
        return self.test[name]

    def _new_numbers(self, name: str, what: str) -> Floats:
        try:
            return _numbers(self._column(name, what))
        except (TypeError, ValueError) as error:
            raise self.refusal(f"the test frame's column {name!r} holds no numbers", "Convert it.") from error

    def _training(self) -> Any:
        data = self.result.model.data
        return data.frame[data.frame.index.isin(data.row_labels)]


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _numbers(column: Any) -> Floats:
    return floats(column.to_numpy(dtype=np.float64, na_value=np.nan))


def _are_same(one: Floats, other: Floats) -> bool:
    return len(one) == len(other) and np.allclose(one, other, rtol=_SLACK, atol=0, equal_nan=True)


def _proportions(response: Floats) -> tuple[Floats, Floats]:
    """y and the trials. Two columns are successes and failures: [[1, 3], [0, 0]] gives [0.25, 0] and [4, 0]."""
    if response.shape[1] == 1:
        return response[:, 0], np.ones(len(response))
    trials = response.sum(axis=1)
    return np.where(trials == 0, 0, response[:, 0] / trials), trials
