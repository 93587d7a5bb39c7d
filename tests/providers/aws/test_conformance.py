import pytest

from reactiform import Resource
from reactiform.providers import aws
from reactiform.testing import ProviderConformance
from tests.providers.aws.samples import SAMPLES


@pytest.mark.usefixtures("aged")
class TestEachType(ProviderConformance):
    @pytest.fixture
    def resource(self, sample):
        self.sample = sample
        return sample.resource

    def updated(self, resource):
        return self.sample.updated()

    def replaced(self, resource):
        return self.sample.replaced()

    def import_id(self, attributes):
        return self.sample.import_id(attributes)


def test_each_type_has_a_sample():
    exported = [getattr(aws, name) for name in aws.__all__]
    assert len(SAMPLES) == sum(isinstance(it, type) and issubclass(it, Resource) for it in exported)
