"""A name's versions one after another. A model is how many images of each class it gets wrong."""

import numpy as np
from assessed import classified, compared
from publishing import publish

from shardline.core.data.instances import Instances
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.leaders import MOST_LEADERS, leading_versions
from shardline.store.manifests import Comparison
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.tasks import TASKS

IMAGES = 200  # of each class


def comparison(candidate, published, version):
    labels = {class_id: f"class {class_id}" for class_id in range(len(candidate))}
    by_class = [classified(1, 1)[0]._replace(instances=Instances.of_classes(class_id)) for class_id in labels]
    examples = [example for example in by_class for _ in range(IMAGES)]

    def predictions(model):
        answers = [class_id + (image < misses) for class_id, misses in enumerate(model) for image in range(IMAGES)]
        return [Instances(np.array([answer]), scores=np.ones(1)) for answer in answers]

    task = TASKS["classification"]
    overall, *classes = compared(task, examples, predictions(candidate), predictions(published), labels, GateSettings())
    return Comparison(version=version, role="earlier", images=0, left_out=0, overall=overall, classes=classes)


def offer(root, models):
    """Publish each that passes. Returns the versions and classes for which each one was refused."""
    refusals = []
    for place, model in enumerate(models):
        versions = Versions(root, "pets")
        places = {number: versions.retained[number].model for number in versions.baselines}
        comparisons = [comparison(model, models[int(place)], number) for number, place in places.items()]
        rows = [(each.version, row) for each in comparisons for row in (each.overall, *each.classes)]
        refusals.append([(version, row.label) for version, row in rows if not row.passed])
        if not refusals[-1]:
            publish(root, str(place), leaders=[places[number] for number in leading_versions(comparisons)])
    return refusals


def test_losses_of_one_class_do_not_add_up_while_the_total_rises(tmp_path):
    models = [(20, 100), (0, 80), (5, 60), (10, 40), (15, 20)]
    assert offer(Root(str(tmp_path)), models) == [[], [], [], [], [(2, "class 0")]]


def test_a_version_that_leads_in_nothing_is_no_baseline(tmp_path):
    root = Root(str(tmp_path))
    offer(root, [(0, 50), (5, 40), (0, 40)])
    assert Versions(root, "pets").baselines == [3]


def test_of_many_leaders_the_clearest_stay():
    count = MOST_LEADERS + 2
    leaders = [[50 - (1 + version) * (class_id == version) for class_id in range(count)] for version in range(count)]
    comparisons = [comparison([50] * count, model, version) for version, model in enumerate(leaders)]
    assert leading_versions(comparisons) == [5, 4, 3, 2]
