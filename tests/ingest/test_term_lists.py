"""The classification of order statuses and event types."""

from recsys_tasks.ingest.vocabulary.event_types import find_event_type, get_event_type_weights
from recsys_tasks.ingest.vocabulary.statuses import is_known_status, is_void_status

VOID_STATUSES = """Cancelled, CANCELED, wc-refunded, paymentFailed, Shipped - Returned to Seller,
Cancelled - not paid, refund completed, payment failed / cancelled, Storniert, Annulée, annulee,
Devolución, Estornado, Annullato, Geannuleerd, Zwrócone, İPTAL EDİLDİ, BAŞARISIZ, Отменён,
已取消, 支付失败, キャンセル, 返品済み"""
VALID_STATUSES = """Completed, shipped, PENDING_PAYMENT, partially_refunded, Not Cancelled,
Not_Canceled, No Returns, refund declined, Return requested, nicht storniert, teilweise erstattet,
Livrée, Entregado, não cancelado, Spedito, Verzonden, Wysłane, iptal edilmedi, не отменен,
Доставлен, 交易成功, 部分退款, 未退款, 退款失败, 一部返金, キャンセルなし, 発送済み"""
OTHER_VALUES = ["C", "3", "", "yes", "Returning", "Texas", "view", "married", "否"]


def test_void_statuses_are_known_and_void():
    statuses = VOID_STATUSES.split(",")
    assert [s for s in statuses if not (is_known_status(s) and is_void_status(s))] == []


def test_valid_statuses_are_known_and_not_void():
    statuses = VALID_STATUSES.split(",")
    assert [s for s in statuses if not is_known_status(s) or is_void_status(s)] == []


def test_event_types_have_the_same_weights_in_each_language():
    names_by_weight = {
        5: ["Kauf", "achat", "Satın Alma", "Покупка", "购买", "購入"],  # noqa: RUF001
        3: ["Warenkorb", "añadir al carrito", "加入购物车", "ブックマーク"],
        1: ["Visualização", "wyswietlenie", "просмотр", "閲覧"],
        0: ["usunięcie z koszyka", "取消收藏"],
        -2: ["no me gusta", "Gefällt mir nicht", "不喜欢"],
        -5: ["devolucion", "Bestellung storniert", "返品"],
    }
    expected = {name: weight for weight, names in names_by_weight.items() for name in names}
    assert get_event_type_weights([*expected, "lecture"], {}) == expected


def test_event_type_is_found_in_file_name_of_another_language():
    assert find_event_type(["compras", "2024"]) == "compra"


def test_other_values_are_neither_known_nor_void():
    assert [v for v in OTHER_VALUES if is_known_status(v) or is_void_status(v)] == []
