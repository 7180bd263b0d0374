"""Where the built-in measures were published, and what they scored there."""

from typing import NamedTuple


class Paper(NamedTuple):
    authors: tuple[str, ...]
    title: str
    year: int
    arxiv: str = ""
    journal: str = ""


PAPERS = {
    "jiang2020pgdl": Paper(
        (
            "Yiding Jiang",
            "Pierre Foret",
            "Scott Yak",
            "Daniel M. Roy",
            "Hossein Mobahi",
            "Gintare Karolina Dziugaite",
            "Samy Bengio",
            "Suriya Gunasekar",
            "Isabelle Guyon",
            "Behnam Neyshabur",
        ),
        "NeurIPS 2020 Competition: Predicting Generalization in Deep Learning",
        2020,
        "2012.07976",
    ),
    "alexiev2020fractal": Paper(("Valeri Alexiev",), "Fractal Dimension Generalization Measure", 2020, "2012.12384"),
    "natekar2020representation": Paper(
        ("Parth Natekar", "Manik Sharma"),
        "Representation Based Complexity Measures for Predicting Generalization in Deep Learning",
        2020,
        "2012.02775",
    ),
    "aithal2021robustness": Paper(
        ("Sumukh Aithal K", "Dhruva Kashyap", "Natarajan Subramanyam"),
        "Robustness to Augmentations as a Generalization Metric",
        2021,
        "2101.06459",
    ),
    "chuang2021measuring": Paper(
        ("Ching-Yao Chuang", "Youssef Mroueh", "Kristjan Greenewald", "Antonio Torralba", "Stefanie Jegelka"),
        "Measuring Generalization with Optimal Transport",
        2021,
        "2106.03314",
    ),
    "lassance2020ranking": Paper(
        ("Carlos Lassance", "Louis Béthune", "Myriam Bontonou", "Mounia Hamidouche", "Vincent Gripon"),
        "Ranking Deep Learning Generalization using Label Variation in Latent Geometry Graphs",
        2020,
        "2011.12737",
    ),
    "neyshabur2015path": Paper(
        ("Behnam Neyshabur", "Ruslan Salakhutdinov", "Nathan Srebro"),
        "Path-SGD: Path-Normalized Optimization in Deep Neural Networks",
        2015,
        "1506.02617",
    ),
    "bartlett2017spectrally": Paper(
        ("Peter L. Bartlett", "Dylan J. Foster", "Matus Telgarsky"),
        "Spectrally-normalized margin bounds for neural networks",
        2017,
        "1706.08498",
    ),
    "jiang2019fantastic": Paper(
        ("Yiding Jiang", "Behnam Neyshabur", "Hossein Mobahi", "Dilip Krishnan", "Samy Bengio"),
        "Fantastic Generalization Measures and Where to Find Them",
        2019,
        "1912.02178",
    ),
    "dziugaite2020search": Paper(
        (
            "Gintare Karolina Dziugaite",
            "Alexandre Drouin",
            "Brady Neal",
            "Nitarshan Rajkumar",
            "Ethan Caballero",
            "Linbo Wang",
            "Ioannis Mitliagkas",
            "Daniel M. Roy",
        ),
        "In Search of Robust Measures of Generalization",
        2020,
        "2010.11924",
    ),
    "martin2021predicting": Paper(
        ("Charles H. Martin", "Tongsu Peng", "Michael W. Mahoney"),
        "Predicting trends in the quality of state-of-the-art neural networks "
        "without access to training or testing data",
        2021,
        "2002.06716",
    ),
    "kendall1938new": Paper(("Maurice G. Kendall",), "A New Measure of Rank Correlation", 1938, journal="Biometrika"),
    "grebogi1983final": Paper(
        ("Celso Grebogi", "Steven W. McDonald", "Edward Ott", "James A. Yorke"),
        "Final State Sensitivity: An Obstruction to Predictability",
        1983,
        journal="Physics Letters A",
    ),
}
COMPETITION = "jiang2020pgdl"
CITED_FOR = {
    "fractal": "alexiev2020fractal",
    "boundary_scaling": "grebogi1983final",
    **dict.fromkeys(("jacobian", "distance_from_init", "weight_norm", "vc_dimension"), COMPETITION),
    **dict.fromkeys(("dbi_mixup", "mixup_margin", "augment_margin"), "natekar2020representation"),
    "augmentation": "aithal2021robustness",
    "vpm": "lassance2020ranking",
    "kv_margin": "chuang2021measuring",
    "path_norm": "neyshabur2015path",
    "spectral_margin": "bartlett2017spectrally",
    "pac_bayes_flatness": "jiang2019fantastic",
    "classical": "dziugaite2020search",
    "heavy_tails": "martin2021predicting",
}

# Times 100, on Tasks 1, 2 and 4 to 9, with where each row was printed.
PUBLISHED_SCORES: dict[str, tuple[str, tuple[float | None, ...]]] = {
    "fractal": ("Alexiev, 2020", (4.1, 2.0)),
    "jacobian": ("cadurosar/pgdl", (0.94, 3.15, 1.09, 7.30)),
    "distance_from_init": ("cadurosar/pgdl", (5.13, 4.71, 2.78, 1.26)),
    "dbi_mixup": ("parthnatekar/pgdl", (25.22, 22.19, 31.79, 15.92, 43.99, 12.59, 9.24, 25.86)),
    "mixup_margin": ("parthnatekar/pgdl", (1.11, 47.33, 43.22, 34.57, 11.46, 21.98, 1.48, 20.78)),
    "augment_margin": ("parthnatekar/pgdl", (15.66, 48.34, 47.22, 22.82, 8.67, 11.97, 1.28, 15.25)),
    "vpm": ("cadurosar/pgdl", (6.07, 6.44, None, None, 13.90, 7.56, 16.23, 2.28)),
    "kv_margin": ("chingyaoc/kV-Margin", (41.09, 46.28, 6.71, 15.99, 1.11, 5.93, 0.66, 8.14)),
    "kv_margin, first layer": ("chingyaoc/kV-Margin", (18.17, 45.24, 30.78, 15.66, 4.48, 3.91, 0.58, 21.85)),
}
