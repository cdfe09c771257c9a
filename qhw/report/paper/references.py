"""The works that a methods section may cite, and a record of those that it did."""

from dataclasses import dataclass, field

# By key: authors, title, where it appeared, year.
WORKS = {
    "agliardi": (
        "Agliardi, Gabriele and others",
        "Mitigating exponential concentration in covariant quantum kernels for subspace and real-world data",
        "npj Quantum Information 12, 12",
        2026,
    ),
    "bowles": (
        "Bowles, Joseph and Ahmed, Shahnawaz and Schuld, Maria",
        "Better than classical? The subtle art of benchmarking quantum machine learning models",
        "arXiv:2403.07059",
        2024,
    ),
    "breiman": ("Breiman, Leo", "Random forests", "Machine Learning 45, 5", 2001),
    "cincio": (
        "Cincio, Lukasz and others",
        "Learning the quantum algorithm for state overlap",
        "New Journal of Physics 20, 113022",
        2018,
    ),
    "cortes": ("Cortes, Corinna and Vapnik, Vladimir", "Support-vector networks", "Machine Learning 20, 273", 1995),
    "demsar": (
        r"Dem{\v{s}}ar, Janez",
        "Statistical comparisons of classifiers over multiple data sets",
        "Journal of Machine Learning Research 7, 1",
        2006,
    ),
    "fashion": (
        "Xiao, Han and Rasul, Kashif and Vollgraf, Roland",
        "Fashion-MNIST: a novel image dataset for benchmarking machine learning algorithms",
        "arXiv:1708.07747",
        2017,
    ),
    "friedman": (
        "Friedman, Jerome H.",
        "Greedy function approximation: a gradient boosting machine",
        "Annals of Statistics 29, 1189",
        2001,
    ),
    "glick": (
        "Glick, Jennifer R. and others",
        "Covariant quantum kernels for data with group structure",
        "Nature Physics 20, 479",
        2024,
    ),
    "haug": (
        "Haug, Tobias and Self, Chris N. and Kim, M. S.",
        "Quantum machine learning of large datasets using randomized measurements",
        "Machine Learning: Science and Technology 4, 015005",
        2023,
    ),
    "havlicek": (
        r"Havl{\'i}{\v{c}}ek, Vojt{\v{e}}ch and others",
        "Supervised learning with quantum-enhanced feature spaces",
        "Nature 567, 209",
        2019,
    ),
    "huang": (
        "Huang, Hsin-Yuan and others",
        "Power of data in quantum machine learning",
        "Nature Communications 12, 2631",
        2021,
    ),
    "hubregtsen": (
        "Hubregtsen, Thomas and others",
        "Training quantum embedding kernels on near-term quantum computers",
        "Physical Review A 106, 042431",
        2022,
    ),
    "lloyd": ("Lloyd, Seth and others", "Quantum embeddings for machine learning", "arXiv:2001.03622", 2020),
    "mottonen": (
        r"M{\"o}tt{\"o}nen, Mikko and others",
        "Transformation of quantum states using uniformly controlled rotations",
        "Quantum Information and Computation 5, 467",
        2005,
    ),
    "mthree": (
        "Nation, Paul D. and others",
        "Scalable mitigation of measurement errors on quantum computers",
        "PRX Quantum 2, 040326",
        2021,
    ),
    "nadeau": (
        "Nadeau, Claude and Bengio, Yoshua",
        "Inference for the generalization error",
        "Machine Learning 52, 239",
        2003,
    ),
    "peters": (
        "Peters, Evan and others",
        "Machine learning of high dimensional data on a noisy quantum processor",
        "npj Quantum Information 7, 161",
        2021,
    ),
    "qiskit": ("Javadi-Abhari, Ali and others", "Quantum computing with Qiskit", "arXiv:2405.08810", 2024),
    "sklearn": (
        "Pedregosa, Fabian and others",
        "Scikit-learn: machine learning in Python",
        "Journal of Machine Learning Research 12, 2825",
        2011,
    ),
    "slattery": (
        "Slattery, Lucas and others",
        "Numerical evidence against advantage with quantum fidelity kernels on classical data",
        "Physical Review A 107, 062417",
        2023,
    ),
    "tancara": (
        "Tancara, Diego and others",
        "Kernel-based quantum regressor models learning non-Markovianity",
        "Physical Review A 107, 022402",
        2023,
    ),
    "temme": (
        "Temme, Kristan and Bravyi, Sergey and Gambetta, Jay M.",
        "Error mitigation for short-depth quantum circuits",
        "Physical Review Letters 119, 180509",
        2017,
    ),
    "wallman": (
        "Wallman, Joel J. and Emerson, Joseph",
        "Noise tailoring for scalable quantum computation via randomized compiling",
        "Physical Review A 94, 052325",
        2016,
    ),
    "williams": (
        "Williams, Christopher K. I. and Seeger, Matthias",
        r"Using the Nystr{\"o}m method to speed up kernel machines",
        "Advances in Neural Information Processing Systems 13, 682",
        2001,
    ),
}


@dataclass
class Citations:
    used: set[str] = field(default_factory=set)

    def __call__(self, *keys: str | None) -> str:
        """Return the command that cites these works, and remember them. None is passed over."""
        self.used.update(known := list(dict.fromkeys(filter(None, keys))))
        return rf"~\cite{{{','.join(known)}}}" if known else ""

    def bibtex(self) -> str:
        entry = "@article{{{},\n  author = {{{}}},\n  title = {{{{{}}}}},\n  journal = {{{}}},\n  year = {{{}}}\n}}\n"
        return "\n".join(entry.format(key, *WORKS[key]) for key in sorted(self.used))
