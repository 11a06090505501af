"""The estimator."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import Runs
from gmcrf.data.tokenizers import Text, Tokenizer
from gmcrf.engines.inference import Choice, Inference
from gmcrf.errors import ConvergenceWarning, DataError
from gmcrf.labels.layer import Label, by_layer
from gmcrf.model.entities import Span, are_prose, are_texts, as_input, find_spans, tokenise
from gmcrf.model.explain.explainable import Explainable, one_text
from gmcrf.model.fitted import FittedModel, Weight
from gmcrf.model.inputs import Inputs, answers_for, flat_answers, inputs_for, pack_inputs
from gmcrf.model.sklearn_base import Estimator
from gmcrf.model.thresholds import check_tagger, probable_answers
from gmcrf.structures.distribution import Answer, Distribution, decode
from gmcrf.structures.posterior import Posterior
from gmcrf.threads import thread_count

if TYPE_CHECKING:
    from gmcrf.io.columns.layout import Layout
    from gmcrf.model.fit.arguments import Arguments
    from gmcrf.model.fit.expectations import Expect
    from gmcrf.model.task import Decoder
    from gmcrf.training.trainers import Trainer

Callback = Callable[[dict[str, Any], Callable[..., "CRF"]], Any]
_FAILURES = {
    "max_iter": "max_iter was reached",
    "stalled": "no step lowers the objective",
    "diverged": "belief propagation is too unstable on these graphs",
}


class CRF(Explainable, Estimator):
    """A conditional random field. `fit` minimises the negative log-likelihood + c1 Σ|w| + c2 Σw².

    Args:
        templates: Clique templates. Without any, the model is a chain: over the tokens' own features if they are dicts,
            lists or vectors, as in CRFsuite, and over built-in features if they are words.
        pairs: "seen" gives weights to the (feature, label) pairs of the training data, "all" to every pair.
            "all-states" and "all-transitions" do that for nodes or for the other cliques alone, and an integer keeps
            the pairs that are seen so often.
        min_count: Features that occur less often are dropped.
        boundaries: Whether to add weights for the first and the last label.
        scheme: "auto" recognises a span scheme such as IOB2 in the labels, or name one. The model then tells a span's
            first, inner and last tokens apart, and never predicts an ill-formed span. "plain" takes labels as they are.
            None is "auto" for raw texts, or words without templates.
        hidden_states: For each layer that is never labelled, its name and how many states it has.
        class_weight: A dict from labels or span types to weights, or "balanced", which is inverse to their counts.
            Training then makes it costlier to miss a label of more weight.
        tokenizer: For raw texts: a function from a text to its tokens, in place of the built-in one.
        objective: "likelihood" is exact where the graph allows, and otherwise has a stand-in. "piecewise" and
            "pseudolikelihood" are cheaper.
        inference: A `gmcrf.Inference`, an engine or its name, or a list of engines, for graphs.
        trainer: A trainer's name, or its settings. None is "lbfgs", unless a potential has a trainer of its own.
        max_iter: None is the trainer's limit: 1000 iterations for L-BFGS.
        tol: Training ends when ten iterations lower the objective by less than this fraction. None is 1e-5, or
            0.003 with the engines "convex" and "unrolled".
        patience: With development data: stop after this many iterations without a better score, and keep the best
            weights.
        warm_start: Whether `fit` starts from the weights that the model has. That saves time, and ends at the same
            optimum.
        checkpoint: A file that training keeps its state in, and resumes from if it is there.
        memory: The most that training may take, in bytes or as "4GB". None is all that the machine has.
        random_state: Seeds the trainers that shuffle or draw weights, and hidden states. None draws a seed.
        n_jobs: Threads. None is every core that the process may use.
        verbose: Whether to show progress on standard error.
    """

    def __init__(
        self,
        templates: Any = None,
        *,
        c1: float = 0.0,
        c2: float = 1.0,
        pairs: str | int = "seen",
        min_count: int = 1,
        boundaries: bool = False,
        scheme: str | None = None,
        hidden_states: Mapping[str, int] | None = None,
        class_weight: Mapping[Label, float] | str | None = None,
        tokenizer: Callable[[str], Iterable[Any]] | None = None,
        objective: str = "likelihood",
        inference: Inference | Choice | None = None,
        trainer: "str | Trainer | None" = None,
        max_iter: int | None = None,
        tol: float | None = None,
        patience: int | None = None,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        memory: float | str | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.templates = templates
        self.c1 = c1
        self.c2 = c2
        self.pairs = pairs
        self.min_count = min_count
        self.boundaries = boundaries
        self.scheme = scheme
        self.hidden_states = hidden_states
        self.class_weight = class_weight
        self.tokenizer = tokenizer
        self.objective = objective
        self.inference = inference
        self.trainer = trainer
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.memory = memory
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    fitted_: FittedModel
    report_: dict[str, Any]
    """How training went: objective, iterations, weights, active, engine, stop, kept, history, params."""
    tokenizer_: Tokenizer
    task_: "Decoder | None" = None  # set by a task other than tagging before it fits the model, and then kept
    layout_: "Layout | None"  # the columns of the training file, if there was one

    def fit(
        self,
        X: Any,
        y: Iterable[Any] | None = None,
        X_dev: Any = None,
        y_dev: Iterable[Any] | None = None,
        *,
        sample_weight: Iterable[float] | None = None,
        expectations: "Expect | Iterable[Expect] | None" = None,
        client: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train the model.

        An error leaves the model as it was. Ctrl-C leaves it with the best weights so far, and is raised.

        Args:
            X: A list of sequences, trees, raw texts, images or `gmcrf.Network`s; or the matrix of multi-label data.
                Without y: a DataFrame or a Dataset, the paths of column files, a `gmcrf.Files`, or pairs
                of a sequence and its labels; or, with `expectations`, unlabelled sequences. It may be an iterator.
            y: Each input's answer: a label for each token, or spans as (start, end, label) for raw texts and parsers.
                A label may be None where it is unknown, or a set of allowed labels.
            X_dev: Development data, in any of those forms. It is scored at each iteration, and `patience` needs it.
            y_dev: Its answers.
            sample_weight: A weight of at least 0 for each input.
            expectations: What is known of the labels that go with some features; see `gmcrf.Expect`.
            client: A Dask client, or a scheduler's address, whose workers then share the corpus.
            callback: Is called as `callback(entry, snapshot)` with each entry of `history_`, and a function that
                returns the model as it is then. A true result ends training.

        Returns:
            The model itself. `report_` and `history_` say how training went.

        Example:
            `CRF().fit([["Ann", "left"]], [["NAME", "VERB"]]).predict([["Ann"]])`
        """
        from gmcrf.model.fit.arguments import Arguments
        from gmcrf.model.fit.run import fit

        return self._learn(fit, Arguments(X, y, X_dev, y_dev, sample_weight, expectations, client), callback)

    def partial_fit(
        self,
        X: Any,
        y: Iterable[Any] | None = None,
        X_dev: Any = None,
        y_dev: Iterable[Any] | None = None,
        *,
        sample_weight: Iterable[float] | None = None,
        expectations: "Expect | Iterable[Expect] | None" = None,
        client: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train further, keeping what the model has learnt. The data may bring new features and labels.

        The penalties are on the change of the weights, so those that the data says nothing of stay as they are.
        On a model that is not fitted, this is `fit`.

        Args:
            X: The new inputs, in any form that `fit` takes. Files are read with the columns of the first ones.
            y: Their answers.
            X_dev: Development data, which is scored at each iteration.
            y_dev: Its answers.
            sample_weight: A weight of at least 0 for each input.
            expectations: As for `fit`.
            client: As for `fit`.
            callback: As for `fit`.

        Returns:
            The model itself.
        """
        from gmcrf.model.fit.arguments import Arguments
        from gmcrf.model.fit.run import fit

        arguments = Arguments(X, y, X_dev, y_dev, sample_weight, expectations, client)
        return self._learn(fit, arguments, callback, continues=True)

    def tune(
        self,
        X: Any,
        y: Iterable[Any] | None = None,
        X_dev: Any = None,
        y_dev: Iterable[Any] | None = None,
        *,
        c1: Iterable[float] = (0.3, 0.1, 0.02, 0.0),
        c2: Iterable[float] = (2.0, 0.5, 0.1, 0.02),
        sample_weight: Iterable[float] | None = None,
        client: Any = None,
    ) -> Self:
        """Set the penalties to the pair with the best development score, and fit with them. It needs L-BFGS.

        Args:
            X: The inputs, in any form that `fit` takes.
            y: Their answers.
            X_dev: Development data. Without any, a tenth of X is held out for the search, and the last fit uses all.
            y_dev: Its answers.
            c1: The L1 penalties to try.
            c2: The L2 penalties to try, each with every one of `c1`.
            sample_weight: A weight of at least 0 for each input.
            client: As for `fit`.

        Returns:
            The model itself, with the chosen `c1` and `c2`. `search_` lists each pair's score.
        """
        from gmcrf.model.fit.arguments import Arguments
        from gmcrf.model.fit.tuning import Search

        return self._learn(Search(c1, c2), Arguments(X, y, X_dev, y_dev, sample_weight, client=client))

    def _learn(
        self,
        method: Callable[..., Any],
        arguments: "Arguments",
        callback: Callback | None = None,
        continues: bool = False,
    ) -> Self:
        """Check the settings, read the arguments, call `fit` or a search, and keep what it returns."""
        from gmcrf.model.fit.arguments import read_arguments
        from gmcrf.model.fit.settings import Settings

        settings = Settings(**{name: getattr(self, name) for name in CRF._defaults()})
        earlier = vars(self).get("fitted_") if continues or self.warm_start else None
        continues = continues and earlier is not None
        if continues:
            settings = settings.continuing(self.fitted_.structure)
        finished_run = vars(self).get("report_", {}).get("checkpoint")
        with read_arguments(settings, self if continues else None, arguments) as (data, tokenizer, layout):
            inputs = {} if continues else {"tokenizer_": tokenizer, "layout_": layout}

            def watch(entry: dict[str, Any], now: Callable[[bool], tuple[FittedModel, dict[str, Any]]]) -> Any:
                return callback and callback(entry, lambda pruned=True: copy.copy(self)._holding(*now(pruned), inputs))

            data = replace(data, earlier=earlier, anchored=continues, finished_run=finished_run, task=self.task_)
            fitted, report = method(settings, data, watch)
        self._holding(fitted, report | ({"columns": data.columns} if data.columns else {}), inputs)
        if "search" in report:
            self.c1, self.c2 = report["params"]["c1"], report["params"]["c2"]
        if report["stop"] == "interrupted":
            raise KeyboardInterrupt
        if cause := _FAILURES.get(report["stop"]):
            message = f"training has not converged after {report['iterations']} iterations: {cause}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _holding(self, fitted: FittedModel, report: dict[str, Any], others: dict[str, Any]) -> Self:
        vars(self).update(others, fitted_=fitted, report_=report)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "fitted_" not in vars(self):
            raise self._not_fitted()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def distribution(self, X: Inputs, *, inference: Inference | Choice | None = None) -> Distribution:
        """The distribution over each input's answers, which every other method of prediction asks.

        Args:
            X: A list of sequences, trees or raw texts. The answers for raw texts are lists of `Span`.
            inference: Other engines than the model's own, for graphs.

        Returns:
            An object with `best`, `marginals`, `n_best`, `sample`, `entropy`, `log_probability` and `given`.
        """
        chosen = None if inference is None else Inference.of(inference)
        return self._distribution(X, keep=True, inference=chosen)

    def _distribution(self, X: Inputs, keep: bool = False, inference: Inference | None = None) -> Distribution:
        fitted, threads, X = self.fitted_, thread_count(self.n_jobs), inputs_for(self, X)
        if fitted.arrays or not are_texts(X):
            return fitted.distribution(pack_inputs(X, fitted.arrays), threads, keep, inference)
        from gmcrf.model.text_distribution import TextDistribution

        batch = tokenise(self.tokenizer_, list(X)).cut(self.tokenizer_.for_corpus, fitted.structure.on_documents)
        return TextDistribution(fitted, fitted.blocks(batch, keep, inference), batch, threads)

    def _clear_inputs(self, X: Inputs) -> Any:
        """For a model of tokens, a list of single words is likelier to be one sequence by mistake than raw texts."""
        X = inputs_for(self, X)
        if are_texts(X) and self.tokenizer_.for_corpus and not are_prose(X):
            raise DataError("X is a list of words; use predict_single for one sequence, and spans for raw text")
        return X

    def _given(self, X: Inputs, allowed: Iterable[Answer] | None) -> Distribution:
        distribution = self._distribution(self._clear_inputs(X))
        return distribution if allowed is None else distribution.given(answers_for(self, allowed))

    def predict(self, X: Inputs, *, allowed: Iterable[Answer] | None = None, threshold: float = 0) -> list[list[Label]]:
        """The most probable answer for each input; or for a model of `gmcrf.tasks`, the one that its command writes.

        Args:
            X: A list of sequences, trees or raw texts; or a table with a column of them.
            allowed: Evidence in the form of `y`: for each token a fixed label, a set of labels, or None for any.
            threshold: For a tagger: withhold the spans, or the plain tags, that are less probable than this.

        Returns:
            For each input its tokens' labels, a tree's (start, end, label) spans, or a text's `Span`s. With several
            layers, each is a dict of lists by layer. Images, networks and multi-label data give arrays shaped like y.
        """
        if threshold:
            check_tagger(self, "a threshold")
            if allowed is not None:
                raise ValueError("give either allowed or a threshold")
        if self.task_ is not None:
            return Answers(self.task_.predict(self, X, allowed))
        if are_texts(X := self._clear_inputs(X)) and allowed is None and len(self.fitted_.structure.layers) == 1:
            return self.spans(X, threshold=threshold)
        if threshold:
            return Answers(probable_answers(self.fitted_, pack_inputs(X), threshold, thread_count(self.n_jobs)))
        best = self._given(X, allowed).best()
        return Answers(best) if self._label_columns is None else np.reshape(best, (-1, self._label_columns))  # type: ignore[return-value]

    def predict_single(self, x: Any, *, allowed: Answer = None) -> list[Label]:
        """`predict` for one input."""
        if allowed is not None or isinstance(x, str) or self.task_ is not None or self.fitted_.arrays:
            return self.predict([as_input(x)], allowed=None if allowed is None else [allowed])[0]
        block = self.fitted_.score(pack_inputs([x]), one_question=True)
        return decode(block, block.best())[0]

    def predict_marginals(
        self, X: Inputs, *, allowed: Iterable[Answer] | None = None, as_arrays: bool = False
    ) -> list[Any]:
        """The probability of each label at each token.

        Returns:
            For each input, a dict of probabilities for each token; or with `as_arrays`, a (tokens, classes) array.
            Images and networks always give arrays, and multi-label data the (rows, labels) probabilities of 1.
        """
        marginals = self._given(X, allowed).probabilities(as_arrays)
        if self._label_columns is None:
            return Answers(marginals)
        return np.reshape(marginals, (-1, self._label_columns, len(self.classes_))) @ np.array(self.classes_)

    @property
    def _label_columns(self) -> int | None:
        """How many labels each row has, if the model is of multi-label data."""
        return (self.fitted_.arrays and self.fitted_.arrays.labels) or None

    def predict_marginals_single(self, x: Any, *, allowed: Answer = None) -> list[dict[Label, float]]:
        """`predict_marginals` for one input."""
        return self.predict_marginals([as_input(x)], allowed=None if allowed is None else [allowed])[0]

    def predict_n_best(
        self, X: Inputs, n: int, *, allowed: Iterable[Answer] | None = None
    ) -> list[list[tuple[Answer, float]]]:
        """For each input its n most probable (answer, probability), or all that are possible."""
        return Answers(self._given(X, allowed).n_best(n))

    def log_likelihood(self, X: Inputs, y: Iterable[Answer]) -> Array:
        """The log-probability of each input's answer, which may be partial."""
        return self._distribution(X).log_probability(answers_for(self, y))

    def infer(self, x: Any, *, allowed: Answer = None) -> Posterior:
        """The `distribution` of one sequence or raw text, with the probabilities of neighbours and of spans too."""
        if isinstance(x, str):
            from gmcrf.model.text_distribution import TextPosterior

            posterior = TextPosterior(self.fitted_, one_text(self, x))
            return posterior if allowed is None else posterior.given(allowed)
        batch = pack_inputs([x], self.fitted_.arrays)
        block = self.fitted_.score(batch)
        return Posterior(block if allowed is None else block.given(block.masks(list(flat_answers(batch, [allowed])))))

    @overload
    def spans(  # type: ignore[overload-overlap]
        self, text: str, tokens: Iterable[Any] | None = None, *, layer: str | None = None, threshold: float = 0
    ) -> list[Span]: ...

    @overload
    def spans(
        self,
        text: Iterable[str],
        tokens: Iterable[Any] | None = None,
        *,
        layer: str | None = None,
        threshold: float = 0,
    ) -> list[list[Span]]: ...

    def spans(
        self,
        text: str | Iterable[str],
        tokens: Iterable[Any] | None = None,
        *,
        layer: str | None = None,
        threshold: float = 0,
    ) -> Any:
        """The labelled spans of a raw text, or a list of them for each of many texts.

        `tokens` gives the text's own tokens, or each text's, in any form that `gmcrf.Text` takes. Spans that are
        less probable than `threshold` are left out.
        """
        texts = [text] if isinstance(text, str) else list(inputs_for(self, text, prefers_texts=True))
        if tokens is not None:
            token_lists = [tokens] if isinstance(text, str) else list(tokens)
            if len(token_lists) != len(texts):
                raise DataError(f"there are {len(texts)} texts but {len(token_lists)} lists of tokens")
            texts = list(map(Text, texts, token_lists))
        by_text = find_spans(self.fitted_, self.tokenizer_, texts, layer, thread_count(self.n_jobs), threshold)
        return by_text[0] if isinstance(text, str) else Answers(by_text)

    def evaluate(self, X: Inputs, y: Iterable[Any] | None = None, *, strict: bool = False) -> Any:
        """Accuracy, and precision, recall and F1 of spans, overall and per label. A labelled table needs no y."""
        from gmcrf.model.scoring import layer_scores

        scores = layer_scores(self, X, y, strict)
        return scores[0] if len(scores) == 1 else by_layer(self.fitted_.structure.layers, scores)

    def score(self, X: Inputs, y: Iterable[Any] | None = None, sample_weight: Iterable[float] | None = None) -> float:
        """The measure that suits the labels, averaged over layers.

        That is F1 of spans or brackets, F1 without the background for plain tags that have one such as O, and
        otherwise accuracy. A sequence counts as often as its `sample_weight`.
        """
        from gmcrf.model.evaluator import mean_score
        from gmcrf.model.scoring import layer_scores

        return mean_score(layer_scores(self, X, y, sample_weight=sample_weight))

    @property
    def classes_(self) -> Any:
        """The labels, in order of first appearance; or sorted, if the inputs were arrays."""
        layers = self.fitted_.structure.layers
        return by_layer(layers, [list(layer.classes) for layer in layers])

    @property
    def history_(self) -> list[dict[str, Any]]:
        """One entry for the start of training and one for each iteration."""
        return self.report_["history"]

    @property
    def search_(self) -> list[dict[str, Any]]:
        """After `tune`: c1, c2, dev, active and iterations for each pair that was tried."""
        return self.report_.get("search", [])

    @property
    def objective_(self) -> float:
        """The objective of the weights that training kept."""
        return self.report_["objective"]

    @property
    def n_iter_(self) -> int:
        """How many iterations or epochs training ran."""
        return self.report_["iterations"]

    @property
    def converged_(self) -> bool:
        """Whether training ended by its rule of convergence."""
        return self.report_["stop"] == "converged"

    def weights(self) -> list[Weight]:
        """Every non-zero weight, as (template, feature, labels, value, layers)."""
        return [weight for t in range(len(self.fitted_.potentials)) for weight in self.fitted_.list_weights(t)]

    @property
    def state_features_(self) -> Any:
        """The weights of nodes, by (feature, label)."""
        fitted, layers = self.fitted_, self.fitted_.structure.layers
        weights = [
            {(w.feature, w.labels[0]): w.value for w in fitted.list_weights(t) if w.labels} for t in range(len(layers))
        ]
        return by_layer(layers, weights)

    @property
    def transition_features_(self) -> Any:
        """The weights of a chain that do not depend on the input, by (previous label, label)."""
        structure = self.fitted_.structure
        weights: list[dict[Any, float]] = [{} for _ in structure.layers]
        for number, (template, (layer, *others)) in enumerate(zip(structure.templates, structure.members)):
            if template.scopes == Runs(2) and others == [layer]:
                for weight in self.fitted_.list_weights(number, shared_only=True):
                    weights[layer][weight.labels] = weights[layer].get(weight.labels, 0.0) + weight.value
        return by_layer(structure.layers, weights)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write the model to one file. If that fails, a file already there stays whole.

        A plain chain over attributes can also be written in the `format` "crfsuite", and a chain over an emitter as
        "onnx". The default is "gmcrf", or "onnx" for a name that ends in .onnx.
        """
        from gmcrf.io.writing import write_atomically
        from gmcrf.model.serialize.saving import format_for

        write_atomically(path, self.to_bytes(format_for(path, "gmcrf") if format is None else format))

    def to_bytes(self, format: str = "gmcrf") -> bytes:
        """What `save` writes, and `gmcrf.loads` reads."""
        from gmcrf.model.serialize.saving import dumps

        return dumps(self, format)


class Answers(list[Any]):
    """One per sequence. They differ in length, so numpy, and through it scikit-learn, must not look inside."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self, object, len(self)) if dtype is None else np.array(list(self), dtype)
