"""Dense CRFs: the whole call of `images.refine` beside pydensecrf2's. It needs pydensecrf2 and Pillow."""

import numpy as np
from common import data, duration, header, timed
from PIL import Image
from pydensecrf import densecrf

from gmcrf.tasks.images import refine


def peer(probabilities, image):
    """pydensecrf2 with the same settings, from the same arrays."""
    height, width, labels = probabilities.shape
    crf = densecrf.DenseCRF2D(width, height, labels)
    crf.setUnaryEnergy(np.ascontiguousarray(-np.log(probabilities.reshape(-1, labels).T)))
    crf.addPairwiseGaussian(sxy=3, compat=3)
    crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    return np.asarray(crf.inference(5)).T.reshape(probabilities.shape)


def network_output(truth, labels):
    """Probabilities that are right on the whole, but coarse and noisy."""
    random = np.random.default_rng(0)
    height, width = truth.shape
    logits = np.empty((height, width, labels), np.float32)
    for label in range(labels):
        coarse = Image.fromarray(np.float32(truth == label)).resize((width // 16, height // 16), Image.BOX)
        coarse = 3 * np.asarray(coarse) + random.normal(size=(height // 16, width // 16))
        logits[..., label] = Image.fromarray(np.float32(coarse)).resize((width, height), Image.BILINEAR)
    weights = np.exp(logits + random.normal(size=logits.shape).astype(np.float32) / 2)
    return weights / weights.sum(axis=-1, keepdims=True)


def teddy(size, labels):
    """The photograph, labelled by bands of depth."""
    folder = data() / "images/middlebury/teddy"
    depth = np.asarray(Image.open(folder / "disp2.png").convert("L").resize(size, Image.NEAREST), int)
    image = np.array(Image.open(folder / "im2.png").convert("RGB").resize(size))
    return network_output(depth * labels // (depth.max() + 1), labels), image


def horse(number):
    folder = data() / "images/horses"
    image = np.array(Image.open(folder / f"images/horse{number:03}.jpg").convert("RGB"))
    mask = np.asarray(Image.open(folder / f"masks/horse{number:03}.png").convert("L")) > 0
    return network_output(mask, 2), image


def compare(work, cases, repeats=5):
    calls = [refine, lambda *case: refine(*case, n_jobs=1), peer]
    rounds = [[timed(lambda call=call: [call(*case) for case in cases]) for call in calls] for _ in range(repeats)]
    ours, single, theirs = (min(seconds for seconds, _ in runs) for runs in zip(*rounds))
    (_, our_answers), _, (_, their_answers) = rounds[-1]
    same = np.concatenate([(a.argmax(-1) == b.argmax(-1)).ravel() for a, b in zip(our_answers, their_answers)])
    cells = [duration(ours), duration(theirs), f"{theirs / ours:.1f}×", f"{duration(single)}, {theirs / single:.1f}×"]
    print(f"| {work} | {' | '.join(cells)} | {same.mean():.3%} |", flush=True)


header("pydensecrf2", more=["On one thread", "Same label"])
probabilities, image = teddy((450, 375), 21)
compare("Teddy, 450×375, 21 labels", [(probabilities, image)])
compare("Teddy, 450×375, 2 labels", [teddy((450, 375), 2)])
compare("Teddy, 64×48, 21 labels", [teddy((64, 48), 21)], 20)
compare("Teddy, 1800×1500, 21 labels", [teddy((1800, 1500), 21)], 1)
compare("20 horses, 200 wide, 2 labels", [horse(number) for number in range(1, 21)], 3)
noise = np.random.default_rng(0).integers(256, size=image.shape, dtype=np.uint8)
compare("Random colours, 450×375, 21 labels", [(probabilities, noise)], 2)
