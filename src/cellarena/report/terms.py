"""The terms of the report, each explained once. A page lists those that it uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cellarena.report.table import sentence


@dataclass(frozen=True)
class Term:
    name: str
    meaning: str

    @property
    def is_jargon(self) -> bool:
        """The everyday words among the terms are too frequent to link."""
        return self.name not in ("doublet", "capture", "seed", "case", "profile", "control", "reference")

    @property
    def anchor(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.name.lower())

    @property
    def spelling(self) -> str:
        """A regular expression for it as a whole word, which is not the start of a variant's label."""
        return rf"(?<![\w+/-])(?:{self.name}|{sentence(self.name)})s?(?![\w(-])"


TERMS = (
    Term(
        "the thesis",
        "Nan Xi's doctoral thesis (UCLA, 2021), which compared doublet detectors and designs of autoencoder.",
    ),
    Term("doublet", "A droplet that caught two cells, and so looks like one odd cell. A singlet caught one."),
    Term("capture", "The droplets of one run of the instrument, such as one 10x lane."),
    Term("imputation", "Estimating the expression that sequencing missed. Denoising is the same job."),
    Term(
        "autoencoder",
        "A neural network that squeezes each cell through narrow layers and rebuilds it. Its activation (such as "
        "sigmoid or ReLU) is the curve applied in each layer. Weight decay and dropout are two kinds of "
        "regularisation, which keeps it from learning noise.",
    ),
    Term(
        "ATAC",
        "Sequencing that measures which stretches of a cell's DNA are open, and not which genes it expresses.",
    ),
    Term(
        "reference",
        "RNA cells whose types are known. Their labels are transferred to the query, the ATAC cells.",
    ),
    Term(
        "bridge",
        "Further cells in which RNA and ATAC were both measured, which link the reference to the query. "
        "NAME+bridge is a method that was given one, and the method called bridge is Seurat's bridge integration.",
    ),
    Term(
        "AUPRC",
        "The area under the curve of precision against recall. It is 1 if every doublet scores above every "
        "singlet. Random scores get about the share of doublets.",
    ),
    Term(
        "AUROC",
        "The chance that a true case, such as a doublet, scores above another. It is 1 at best, and 0.5 by "
        "chance.",
    ),
    Term("precision", "The share of the things called, such as doublets or changed genes, that are true."),
    Term("recall", "The share of the true things that are called."),
    Term("TNR", "The true negative rate: the share of the things that should not be called and are not."),
    Term(
        "F1",
        "Precision and recall in one number (their harmonic mean), from 0 to 1. Macro F1 is its mean over cell "
        "types, so that a rare type counts as much as a common one.",
    ),
    Term(
        "NRMSE",
        "The typical error of the estimates of hidden values, relative to the size of those values (normalised "
        "root mean squared error). It is 0 at best.",
    ),
    Term(
        "deviance",
        "How badly predicted counts fit the molecules that were held out, by the Poisson law. It is 0 at best.",
    ),
    Term(
        "fold kept",
        "The share of a planted fourfold difference between two samples that is left after imputation. It is 1 if "
        "all of it is left, and 0.25 if the samples have become equal.",
    ),
    Term("MSE", "The mean of the squared errors. It is 0 at best."),
    Term(
        "ARI",
        "The adjusted Rand index: how well clusters match the known cell types. It is 1 for a perfect match, and "
        "0 by chance.",
    ),
    Term("AMI", "The adjusted mutual information, another measure of that match on the same scale."),
    Term(
        "rate error",
        "The gap between the share of doublets that a method estimates, or calls, and the labelled share.",
    ),
    Term("Jaccard index", "What two sets share, as a part of all that is in either. It runs from 0 to 1."),
    Term(
        "weighted accuracy",
        "Accuracy, the share of cells labelled right, with partial credit for a similar type.",
    ),
    Term("calibration error", "The mean gap between how sure a method says it is and how often it is right."),
    Term(
        "control",
        "A stand-in whose result is known beforehand, such as the true answer, a random one, or the data left as "
        "they are. It shows the scale, and takes no rank.",
    ),
    Term("baseline", "A simple trick that a real method should beat."),
    Term(
        "seed", "The number that fixes a run's random draws. Runs with other seeds show how much is chance."
    ),
    Term("case", "One data set at one setting with one seed. Methods are compared on the same cases."),
    Term(
        "profile",
        "The size of a run: quick, nightly or paper. The smaller ones leave out slow methods and some settings.",
    ),
    Term(
        "sanity bound",
        "A check that the experiment itself works, such as that the true labels score perfectly.",
    ),
)


def terms_in(text: str) -> Iterator[Term]:
    return (term for term in TERMS if re.search(term.spelling, text))
