"""Why a run predicts what it does for one node, by occlusion (Zeiler and Fergus, 2014).

    weight(x) = prediction − prediction on the data without x

The model stays as it was trained, and is asked as `predict` would ask it, so any model and task
can be explained. The cost is that of loading the run, and of a bounded number of small predictions.
"""

from dgl_gsl.pipeline.explaining.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
