from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Evaluation data that may not be redistributed: `../shared/data` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the evaluation data in ../shared/data")
    return folder
