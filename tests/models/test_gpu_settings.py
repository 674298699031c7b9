"""The settings that reach implicit's GPU model. A subclass of the CPU model stands in for it."""

from dataclasses import replace
from math import inf

import implicit.gpu.als
from builders import BOOKSHOP
from implicit.cpu.als import AlternatingLeastSquares

import recsys_tasks
from recsys_tasks.models import als, size_budget


def test_every_als_of_the_hybrid_trains_on_the_gpu_with_the_budgeted_steps(monkeypatch):
    cpu_fit = AlternatingLeastSquares.fit
    fits = set()

    class GpuModel(AlternatingLeastSquares):
        def to_cpu(self):
            return self

    def record_fit(model, *arguments, **options):
        fits.add((type(model), model.factors, model.cg_steps))
        cpu_fit(model, *arguments, **options)

    monkeypatch.setattr(AlternatingLeastSquares, "fit", record_fit)
    monkeypatch.setattr(implicit.gpu.als, "AlternatingLeastSquares", GpuModel)
    monkeypatch.setattr(implicit.gpu, "Matrix", lambda array: array, raising=False)
    monkeypatch.setattr(als, "_load_cuda", lambda: None)
    budget = replace(size_budget.SMALL, als_solver_steps=2)
    monkeypatch.setattr(size_budget, "BUDGETS", [(inf, budget)])

    recsys_tasks.fit(recsys_tasks.load(BOOKSHOP), config={"model": {"als": {"device": "cuda"}}})
    assert fits == {(GpuModel, 64, 2), (GpuModel, 16, 2)}
