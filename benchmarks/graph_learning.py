"""Learning on graphs with cycles: the recipes for images, tables and networks, each beside a model without edges.

    python benchmarks/graph_learning.py horses tables cora webkb
    python benchmarks/graph_learning.py horses --dev --subset 40 --no-baselines --param objective=piecewise

The independent model has the same node features, and its penalty is tuned on development data.
"""

import argparse
import ast
import json
import resource
import time
import warnings

import numpy as np
from common import data

import gmcrf
from gmcrf.tasks import networks, segmentation, tables
from gmcrf.templates import Edges, equal

PENALTIES = (0.01, 0.1, 1.0, 10.0)
POTTS_STRENGTHS = (0.5, 1, 2, 4, 8, 16)


def report(task, model, figure, seconds=None):
    """Print one row. The peak of memory is that of the whole process so far."""
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    cost = "| |" if seconds is None else f"{seconds[0]:.1f} | {seconds[1]:.1f} | {megabytes:.0f}"
    print(f"| {task} | {model} | {100 * figure:.2f} | {cost} |", flush=True)


def clocked(work):
    """(the result, its seconds on the wall and of the processor)."""
    began = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - began


def tune(train, dev_score):
    """The model without edges whose penalty scores best."""
    return max((train(edges=[], c2=c2) for c2 in PENALTIES), key=dev_score)


def read_horses():
    from PIL import Image

    folder = data() / "images/horses"
    images = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.glob("images/*"))]
    masks = [np.asarray(Image.open(path).convert("L")) > 0 for path in sorted(folder.glob("masks/*"))]
    return images, masks


def pixel_error(segment, images, masks):
    return sum((segment(image) != mask).sum() for image, mask in zip(images, masks)) / sum(m.size for m in masks)


def potts(model, image, strength):
    """The best labelling, by a minimum cut, of the model's pixel probabilities under a Potts prior."""
    scores = np.log(np.maximum(segmentation.probabilities(model, image), 1e-9))
    graph = gmcrf.FactorGraph()
    y = graph.add_variables(scores.shape[:2], states=2)
    graph.add_factors(y[..., None], scores)
    for first, second in ((y[:, :-1], y[:, 1:]), (y[:-1], y[1:])):
        graph.add_factors(np.stack([first, second], -1), strength * np.eye(2))
    return np.array(model.classes_)[graph.infer(engine="min_cut").best().reshape(y.shape)]


def horses(options):
    """Train on the first 200. The last 40 of those are the development data, and are then left out of training."""
    images, masks = read_horses()
    fitting, dev = slice(min(options.subset or 160, 160)), (images[160:200], masks[160:200])
    training = fitting if options.dev else slice(min(options.subset or 200, 200))
    scored = dev if options.dev else (images[200:], masks[200:])

    def train(part, **params):
        return segmentation.train(images[part], masks[part], step=options.step, **params)

    def error(model, pairs):
        return pixel_error(lambda image: segmentation.segment(model, image), *pairs)

    model, seconds = clocked(lambda: train(training, **options.params))
    report("Horses, pixel error", "CRF", error(model, scored), seconds)
    if options.baselines:
        tuned = tune(lambda **params: train(fitting, **params), lambda model: -error(model, dev))
        strength = min(POTTS_STRENGTHS, key=lambda s: pixel_error(lambda image: potts(tuned, image, s), *dev))
        model = tuned if options.dev else train(training, edges=[], c2=tuned.c2)
        report("Horses, pixel error", f"independent, c2={model.c2}", error(model, scored))
        smoothed = pixel_error(lambda image: potts(model, image, strength), *scored)
        report("Horses, pixel error", f"Potts, strength {strength}", smoothed)


def read_tables(split):
    sheets = [json.loads(line) for line in (data() / f"tables/{split}.jsonl").read_text().splitlines()]
    return [sheet["cells"] for sheet in sheets], [sheet["labels"] for sheet in sheets]


def macro_f1(model, sheets, labels):
    gold = np.array([label or "" for sheet in labels for row in sheet for label in row])
    guess = np.array([label or "" for sheet in sheets for row in tables.label(model, sheet) for label in row])
    gold, guess = gold[gold != ""], guess[gold != ""]
    return np.mean([2 * (guess[gold == c] == c).sum() / ((gold == c).sum() + (guess == c).sum()) for c in set(gold)])


def spreadsheets(options):
    sheets, labels = (part[: options.subset] for part in read_tables("train"))
    dev = read_tables("dev")
    scored = dev if options.dev else read_tables("test")
    model, seconds = clocked(lambda: tables.train(sheets, labels, **options.params))
    report("Tables, macro-F1", "CRF", macro_f1(model, *scored), seconds)
    if options.baselines:
        model = tune(lambda **params: tables.train(sheets, labels, **params), lambda model: macro_f1(model, *dev))
        report("Tables, macro-F1", f"independent, c2={model.c2}", macro_f1(model, *scored))


def read_cora():
    """(network, labels, the nodes of training, development and test)."""
    from scipy import sparse

    folder = data() / "graphs/citation/cora"
    lines = [line.split() for line in (folder / "feature.txt").read_text().splitlines()]
    rows, columns = np.array([(int(node), int(w.split(":")[0])) for node, *words in lines for w in words]).T
    features = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    nodes, classes = np.loadtxt(folder / "label.txt", int).T
    network = gmcrf.Network(features, np.loadtxt(folder / "net.txt", int, usecols=(0, 1)))
    labels = np.full(len(network), -1)  # only the nodes of the three splits have one
    labels[nodes] = classes
    return network, labels, [np.loadtxt(folder / f"{split}.txt", int) for split in ("train", "dev", "test")]


def read_webkb(name):
    """The same for each of ten splits."""
    from scipy import sparse

    folder = data() / "graphs/citation/webkb"
    lines = (folder / name / "out1_node_feature_label.txt").read_text().splitlines()[1:]
    rows = sorted((line.split("\t") for line in lines), key=lambda row: int(row[0]))
    features = sparse.csr_array(np.array([row[1].split(",") for row in rows], float))
    network = gmcrf.Network(features, np.loadtxt(folder / name / "out1_graph_edges.txt", int, skiprows=1))
    for number in range(10):
        masks = np.load(folder / f"splits/{name}_split_0.6_0.2_{number}.npz")
        splits = [np.flatnonzero(masks[f"{split}_mask"]) for split in ("train", "val", "test")]
        yield network, np.array([int(row[2]) for row in rows]), splits


def classify_nodes(network, labels, splits, options):
    """By model: (accuracy, seconds of training or None)."""
    training, dev, test = splits
    known = np.ma.masked_array(labels, ~np.isin(np.arange(len(labels)), training))

    def train(**params):
        return networks.train(network, known, **params)

    def accuracy(model, nodes=dev if options.dev else test):
        return np.mean(networks.classify(model, network, known)[nodes] == labels[nodes])

    results = {}
    for name, edges in (("Edges()", Edges()), ("equal()", Edges(equal(), bias=False))):
        model, seconds = clocked(lambda edges=edges: train(edges=edges, **options.params))
        results[name] = accuracy(model), seconds
    if options.baselines:
        results["independent"] = accuracy(tune(train, lambda model: accuracy(model, dev))), None
    return results


def cora(options):
    for name, (accuracy, seconds) in classify_nodes(*read_cora(), options).items():
        report("Cora, accuracy", name, accuracy, seconds)


def webkb(options):
    for site in ("cornell", "texas", "wisconsin"):
        runs = [classify_nodes(*split, options) for split in list(read_webkb(site))[: options.subset]]
        for name, (_, seconds) in runs[0].items():
            report(f"WebKB {site}, accuracy", name, np.mean([run[name][0] for run in runs]), seconds)


TASKS = {"horses": horses, "tables": spreadsheets, "cora": cora, "webkb": webkb}


def parameter(text):
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--dev", action="store_true", help="score on the development data, and not on the test data")
    parser.add_argument("--subset", type=int, help="train on so many images or tables, or use so many splits of WebKB")
    parser.add_argument("--param", type=parameter, action="append", default=[], help="a parameter of CRF: c2=0.1")
    parser.add_argument("--step", type=int, default=segmentation.STEP, help="pixels a side of an image's variable")
    parser.add_argument("--no-baselines", dest="baselines", action="store_false")
    options = parser.parse_args()
    options.params = dict(options.param)
    warnings.simplefilter("once")
    print("| Task | Model | % | Seconds | CPU seconds | Peak MB |\n|---|---|--:|--:|--:|--:|")
    for task in options.tasks:
        TASKS[task](options)


if __name__ == "__main__":
    main()
