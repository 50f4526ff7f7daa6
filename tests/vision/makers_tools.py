"""Other people's programs, with either engine. It runs in the environment of models/export.

makers_tools.py onnxruntime|ingot predict MODEL PHOTO CONFIDENCE
makers_tools.py onnxruntime|ingot read PHOTO...

The last line that it prints is JSON.
"""

import json
import sys

import onnxruntime

import ingot


def predict(model, photo, confidence):
    import ultralytics

    ultralytics.settings.update({"sync": False})
    kind = ultralytics.RTDETR if "rtdetr" in model else ultralytics.YOLO
    (result,) = kind(model).predict(photo, conf=float(confidence), device="cpu", verbose=False)
    if result.probs is not None:
        best = zip(result.probs.top5, result.probs.top5conf.tolist(), strict=True)
        return [{"class": number, "score": score} for number, score in best]
    boxes = result.boxes if result.obb is None else result.obb
    columns = {"class": boxes.cls, "score": boxes.conf}
    columns |= {"box": boxes.xyxy} if result.obb is None else {"corners": boxes.xyxyxyxy}
    if result.keypoints is not None:
        columns["keypoints"] = result.keypoints.data
    return [
        {name: column[i].tolist() for name, column in columns.items()} for i in range(len(boxes))
    ]


def read(*photos):
    import rapidocr

    reader = rapidocr.RapidOCR()
    return [reader(photo).txts for photo in photos]


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    engine, action, *arguments = sys.argv[1:]
    if engine == "ingot":
        onnxruntime.InferenceSession = ingot.InferenceSession
    print(json.dumps({"predict": predict, "read": read}[action](*arguments)))
