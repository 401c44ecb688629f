"""The bootstrap against scikit-learn, and LIME against the lime package: python -m benchmarks.statistics_speed"""

import numpy as np
import torch
from lime.lime_text import LimeTextExplainer
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.plain_cnn import PAPER_SHAPE, PlainCNN
from benchmarks.timing import PAPER_MEAN_LENGTH, paper_sized, seconds
from smartai import Screener
from smartai.calibration.stored import Calibration
from smartai.cohort.text_store import bounds_of
from smartai.explain import Explainer
from smartai.metrics.design import Design
from smartai.metrics.ranking import resampled_areas
from smartai.metrics.resampling import Bootstrap
from smartai.models.networks.architectures import Network
from smartai.models.networks.predictor import NetworkPredictor
from smartai.models.tokens.model import TokenModel
from smartai.models.tokens.sequences import Sequences
from smartai.tasks import task_named


def bootstrap(random, rows=17_000):
    truth = (random.random(rows) < 0.06) * 1.0
    scores = random.normal(2 * truth)

    def loop():
        for drawn in random.integers(rows, size=(1000, rows)):
            roc_auc_score(truth[drawn], scores[drawn])
            average_precision_score(truth[drawn], scores[drawn])

    return seconds(loop, 1, False), seconds(lambda: resampled_areas(truth, scores, Design(Bootstrap(np.arange(rows)))))


def lime(random):
    ids, plain = paper_sized(random, 1, [PAPER_MEAN_LENGTH]).ids, PlainCNN(bucket=16).eval()

    def classify(texts):
        rows = [np.array(text.split() or [0], np.int32) for text in texts]
        with torch.no_grad():
            return plain(Sequences(np.concatenate(rows), bounds_of([len(row) for row in rows]))).sigmoid().numpy()

    def ours():
        # A new model each time, so that building the encounter's table is counted.
        model = TokenModel([], None, [], None, NetworkPredictor(network))
        screener = Screener(task=task_named("misuse"), method=model, calibration=Calibration({}))
        Explainer(screener).local_models(ids, 10, 0)

    network, text = Network(PAPER_SHAPE), " ".join(map(str, ids))
    return seconds(lambda: LimeTextExplainer().explain_instance(text, classify, labels=(0, 1, 2)), 1, False), seconds(
        ours
    )


if __name__ == "__main__":
    for benchmark in (bootstrap, lime):
        theirs, ours = benchmark(np.random.default_rng(0))
        print(
            f"{benchmark.__name__}: peer {theirs:.1f} s, smartai {ours:.3f} s, {theirs / ours:.0f} times as fast",
            flush=True,
        )
