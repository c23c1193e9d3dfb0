"""NannyML's estimate for each chunk of a stream, after it was fitted on a reference period: GIVEN.npz RESULT.npy"""

import sys

import nannyml
import numpy as np
import pandas as pd

given = np.load(sys.argv[1])
outputs, size = given["outputs"], int(given["size"])
frame = pd.DataFrame({"y_true": given["labels"], "group": given["groups"]})
frame["hour"], frame["day"] = given["times"] // 3600 % 24, given["times"] // 86400 % 7
common = {"y_pred": "y_pred", "y_true": "y_true", "chunk_size": size}
if outputs.ndim == 1:
    frame["y_pred"] = outputs
    estimator = nannyml.DLE(feature_column_names=["group", "hour", "day"], metrics=["mae"], **common)
else:
    columns = {number: f"p{number}" for number in range(outputs.shape[1])}
    frame[list(columns.values())], frame["y_pred"] = outputs, outputs.argmax(axis=1)
    binary = len(columns) == 2
    kind = "classification_binary" if binary else "classification_multiclass"
    estimator = nannyml.CBPE(
        y_pred_proba="p1" if binary else columns, metrics=["accuracy"], problem_type=kind, **common
    )
estimator.fit(frame.iloc[given["reference"]].reset_index(drop=True))
result = estimator.estimate(frame.iloc[given["analysis"]].drop(columns="y_true").reset_index(drop=True))
table = result.filter(period="analysis").to_df()
np.save(sys.argv[2], table["mae" if outputs.ndim == 1 else "accuracy", "value"].to_numpy(float))
