from setuptools import find_packages, setup

MUJOCO = "mujoco==3.10.0"  # the Fetch robots fail to build on later ones

setup(
    name="ding_ext",
    version="0.2.0",
    description="Fast array-based RL for sparse-reward, recommender and control tasks, on DI-engine",
    python_requires=">=3.11,<3.13",  # DI-engine needs NumPy 1, which ends at Python 3.12
    # config/ ships inside the package, so that `-c bitflip` works in any folder.
    packages=[*find_packages(include=["ding_ext*"]), "ding_ext.config"],
    package_dir={"ding_ext.config": "config"},
    package_data={"ding_ext": ["py.typed"], "": ["*.html"]},
    entry_points={"console_scripts": ["ding-ext = ding_ext.cli:main"]},
    install_requires=[
        "di-engine==0.5.3",
        # Below 2.10, a checkpoint can get round weights_only. 2.13 needs a newer setuptools than DI-engine allows.
        "torch>=2.10,<2.13",
        "cmaes>=0.11",
        "easydict>=1.9",
        "filelock>=3.12",
        "greenlet>=3",
        "gym>=0.25.1,<0.26",
        "gymnasium[classic-control]>=1.1",
        "imageio[ffmpeg]>=2.31",
        "jinja2>=3.1",
        "matplotlib>=3.10",
        "numpy>=1.25,<2",
        "platformdirs>=3",
        "pydantic>=2.11",
        "pyyaml>=6",
        "scikit-learn>=1.4",
        "scipy>=1.15",
        "tensorboardX>=2.6",
        "tqdm>=4.66",
    ],
    extras_require={
        "recsim": [
            "recsim==0.2.4",
            "tensorflow>=2.15,<2.16",
            # What the two above resolve to. Naming them saves pip minutes of backtracking.
            "dopamine-rl==4.1.0",
            "flax==0.10.4",
            "jax==0.4.34",
            "jaxlib==0.4.34",
            "optax==0.2.5",
            "orbax-checkpoint==0.11.5",
            "tensorstore==0.1.74",
        ],
        "dm": ["dm-env>=1.6", "dm-control==1.0.43", MUJOCO, "bsuite==0.3.6"],
        "onnx": ["onnx>=1.17,<1.19", "onnxruntime>=1.20"],  # later ones need an ml_dtypes that TensorFlow refuses
        "robotics": ["gymnasium-robotics>=1.4", MUJOCO],
        "search": ["optuna>=4"],
        "logs": ["h5py>=3.10", "pandas>=2.2", "pyarrow>=17,<24"],  # a later pyarrow needs NumPy 2
        "ray": ["ray>=2.61,<2.62"],
        "dev": [
            *(
                "hypothesis",
                "import-linter",
                "mkdocs>=1.6,<2",
                "mypy",
                "pytest",
                "pytest-xdist",
                "ruff",
                "types-PyYAML",
            ),
            *("box2d", "minigrid", "popgym", "simpy"),  # envs that the tests and the benchmarks train on
        ],
    },
)
