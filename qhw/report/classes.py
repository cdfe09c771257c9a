"""How test rows were classified: the confusion matrix and ROC curves, of one run or of all its folds."""

import numpy as np
lazy from sklearn.metrics import auc, confusion_matrix, roc_curve

from qhw.common import Array
from qhw.report.charts import COLOURS, GREY, Chart, Series
from qhw.report.tables import Table

MAX_CLASSES = 20
GRID = np.linspace(0, 1, 101)


def _classes(arrays: dict[str, Array]) -> Array:
    return np.unique(np.concatenate([arrays["y_train"], arrays["y_test"]]))


def confusion_table(each: list[dict[str, Array]], task: str | None) -> Table | None:
    """Return the table from the arrays of a run's kernels.npz, or of each fold's; None if nothing was classified."""
    if task in ("svr", "ridge") or "predicted_test" not in each[0] or len(classes := _classes(each[0])) > MAX_CLASSES:
        return None
    truth, predicted = (np.concatenate([arrays[key] for arrays in each]) for key in ("y_test", "predicted_test"))
    if not np.isin(predicted, classes).all():  # a head that predicts a quantity
        return None
    counts = confusion_matrix(
        *(np.searchsorted(classes, own) for own in (truth, predicted)), labels=range(len(classes))
    )
    rows = [[str(label), *map(str, line)] for label, line in zip(classes, counts)]
    caption = "Test rows by their true class (rows) and the final kernel's prediction (columns)."
    return Table("Confusion matrix", ["True class", *map(str, classes)], rows, caption)


def roc_chart(each: list[dict[str, Array]], positive_label: object = None) -> Chart | None:
    """Return each class's curve against the rest; over folds, their mean at each rate of false positives.

    Two classes have one curve: that of `positive_label`, or by default of the greater label.
    """
    if not all("decision_test" in arrays for arrays in each) or len(classes := _classes(each[0])) > len(COLOURS):
        return None
    curve_columns = [(label, column, 1) for column, label in enumerate(classes)]
    if len(classes) == 2:  # decision values are high for the greater label
        curve_columns = [(classes[0], 0, -1) if classes.tolist()[0] == positive_label else (classes[1], 0, 1)]
    series = []
    for label, column, sign in curve_columns:
        curves = [
            roc_curve(own, sign * arrays["decision_test"].reshape(len(own), -1)[:, column])[:2]
            for arrays in each
            if 0 < (own := arrays["y_test"] == label).sum() < len(own)
        ]
        if curves:
            mean = np.r_[0, GRID], np.r_[0, np.mean([np.interp(GRID, *curve) for curve in curves], axis=0)]
            area = np.mean([auc(*curve) for curve in curves])
            series.append(Series(f"{label}: area {area:.3f}", *(curves[0] if len(curves) == 1 else mean)))
    chance = Series("", [0, 1], [0, 1], "dashed", colour=GREY)
    caption = f"The positive class is {curve_columns[0][0]}." if len(classes) == 2 else "Each class against the rest."
    caption += " Curves and areas are means over the folds." * (len(each) > 1)
    chart = Chart("ROC curve", "false positive rate", "true positive rate", [*series, chance], caption=caption)
    return chart if series else None
