"""The service that people write by hand: FastAPI and pydantic around a model. `PEER` says which."""

import math
import os
import pickle
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
PEER, MODEL = os.environ["PEER"], os.environ.get("MODEL")
Features = dict[str, str | int]


class Predict(BaseModel):
    features: Features


class Candidate(BaseModel):
    id: str
    features: Features


class Rank(BaseModel):
    context: Features
    candidates: list[Candidate]


class Scored(BaseModel):
    id: str = ""
    probability: float


def names(features):
    return [f"{name}={value.bit_length() if type(value) is int else value}" for name, value in features.items()]


if PEER == "vw":
    from vowpalwabbit import Workspace

    model = Workspace(f"-i {MODEL} -t --quiet")

    def score(words):
        return 1 / (1 + math.exp(-model.predict("|f " + " ".join(words))))

elif PEER == "river":
    model = pickle.loads(Path(MODEL).read_bytes())

    def score(words):
        return model.predict_proba_one(dict.fromkeys(words, 1))[True]


@app.get("/readyz")
async def ready():
    return {}


@app.post("/v1/predict")
async def predict(request: Predict) -> Scored:
    return Scored(probability=score(names(request.features)))


@app.post("/v1/rank")
async def rank(request: Rank) -> list[Scored]:
    context = names(request.context)
    scored = [Scored(id=one.id, probability=score(context + names(one.features))) for one in request.candidates]
    return sorted(scored, key=lambda one: -one.probability)
