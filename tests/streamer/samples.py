"""Messages in the shapes that model servers log. Each gives model m the request r1, with two rows."""

import base64
import json

ROWS = [[0.25, 0.75], [0.875, 0.125]]
V2 = {
    "model_name": "m",
    "id": "r1",
    "outputs": [
        {"name": "predict", "shape": [2, 1], "datatype": "INT64", "data": [1, 0]},
        {"name": "predict_proba", "shape": [2, 2], "datatype": "FP32", "data": [*ROWS[0], *ROWS[1]]},
    ],
}
KSERVE = {
    "id": "r1",
    "type": "org.kubeflow.serving.inference.response",
    "inferenceservicename": "m",
    "component": "predictor",
}
SELDON = {
    "requestid": "r1",
    "type": "io.seldon.serving.inference.response",
    "inferenceservicename": "m",
    "endpoint": "default",
}
STRUCTURED = {"specversion": "1.0", "source": "http://localhost:9081/"}


def binary(attributes):
    return {f"ce_{key}": value for key, value in attributes.items()}


def request(attributes):
    return {**attributes, "type": attributes["type"].replace("response", "request")}


# By preset: (value, headers) of responses, and last a request, which is to be passed over.
MESSAGES = {
    "oip": [
        (V2, {}),
        ({**V2, "outputs": [{"name": "out", "shape": [2, 2], "datatype": "FP64", "data": ROWS}]}, {}),
        ({"id": "r1", "inputs": [], "outputs": [{"name": "predict_proba"}]}, {}),
    ],
    "kserve": [
        ({"predictions": ROWS}, binary(KSERVE)),
        ({**V2, "id": "another"}, binary(KSERVE)),
        ({**STRUCTURED, **KSERVE, "data": {"predictions": ROWS}}, {}),
        ({**STRUCTURED, **KSERVE, "data_base64": base64.b64encode(json.dumps(V2).encode()).decode()}, {}),
        ({"instances": [[1, 2]]}, binary(request(KSERVE))),
    ],
    "seldon": [
        ({"data": {"names": ["t:0", "t:1"], "ndarray": ROWS}, "meta": {}}, SELDON),
        (
            {"data": {"names": ["0", "1"], "tensor": {"shape": [2, 2], "values": [*ROWS[0], *ROWS[1]]}}},
            binary({**SELDON, "id": "x"}),
        ),
        (V2, SELDON),
        ({"data": {"ndarray": [[1, 2]]}}, request(SELDON)),
    ],
}
