from hostplane.kube.client import ApiError
from hostplane.operator import machinery


def test_the_webhooks_secret_url_is_left_out_of_an_error():
    error = ApiError(500, 'failed to call webhook: Post "https://127.0.0.1:9876/secret/machines?timeout=25s": EOF')
    assert machinery.without_url(error) == "failed to call webhook: EOF"
