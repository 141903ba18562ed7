import numpy as np

from duologue.diarization.neural.config import NeuralConfig
from duologue.diarization.neural.vad import sigmoid


def test_linear_classifier_matches_scikit_learn(training, library):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(3, 5, size=(300, 3)), np.ones(300)])
    labels, weights = features @ [0.4, -0.2, 0, 0.5] > rng.logistic(size=300), rng.random(300)
    standardized = np.column_stack(
        [library("sklearn.preprocessing").scale(features[:, :3]), features[:, 3]]
    )
    oracle = library("sklearn.linear_model").LogisticRegression(
        alpha=0.5, fit_intercept=False, tol=1e-9
    )
    expected = oracle.fit(standardized, labels, weights).decision_function(standardized)
    classifier = training("calibration").fit_classifier(features, labels, weights, ridge=0.5)
    assert np.allclose(classifier.compute_log_odds(features), expected, atol=1e-2)


def test_hidden_layer_recovers_nonlinear_probabilities(training):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.uniform(-1, 1, size=(3000, 2)), np.ones(3000)])
    expected = sigmoid(6 * features[:, 0] * features[:, 1])
    labels = rng.random(3000) < expected
    classifier = training("calibration").fit_classifier(features, labels, np.ones(3000), 6)
    assert np.abs(sigmoid(classifier.compute_log_odds(features)) - expected).mean() < 0.04


def test_setting_search_minimizes_the_error(training):
    grid = {
        ("vad", "speech_threshold"): (0.2, 0.3, 0.4),
        ("turns", "overlap_threshold"): (0.1, 0.9),
    }
    config = training("calibration").search_settings(
        NeuralConfig(), grid, lambda candidate: abs(candidate.vad.speech_threshold - 0.32)
    )
    assert (config.vad.speech_threshold, config.turns) == (0.3, NeuralConfig().turns)
