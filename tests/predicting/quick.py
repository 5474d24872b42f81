"""Models whose accuracy doesn't matter, and what they say."""

import warnings

import hotprop


def fit(X, y, kind=hotprop.Regressor):
    with warnings.catch_warnings(action="ignore"):
        return kind(effort="fast", epochs=1, random_state=0, n_jobs=1).fit(X, y).model_


def warnings_of(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments)
    return " ".join(str(each.message) for each in caught)
