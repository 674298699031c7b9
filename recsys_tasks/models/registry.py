"""Every model, by name. The config, tuning, the manual and the contract tests all read this."""

from recsys_tasks.models.als import Als
from recsys_tasks.models.base import Model
from recsys_tasks.models.clusters import Clusters
from recsys_tasks.models.cooccurrence import Cooccurrence
from recsys_tasks.models.ease import Ease
from recsys_tasks.models.hybrid.model import Hybrid
from recsys_tasks.models.item_knn import ItemKnn
from recsys_tasks.models.keywords import Keywords
from recsys_tasks.models.popular import Popular
from recsys_tasks.models.rating_mf import RatingMf
from recsys_tasks.models.rp3beta import Rp3beta
from recsys_tasks.models.semantic import Semantic
from recsys_tasks.models.svd import Svd
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.models.two_tower.model import TwoTower
from recsys_tasks.models.user_knn import UserKnn

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        Hybrid,
        Als,
        Tfidf,
        Popular,
        Cooccurrence,
        ItemKnn,
        UserKnn,
        Clusters,
        Svd,
        RatingMf,
        Ease,
        Rp3beta,
        Keywords,
        Semantic,
        TwoTower,
    )
}
