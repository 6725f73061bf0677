#include "net/hosted/account.h"

json_t *hp_bill_json_new(HpBill before, HpBill after)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "questions",
                     (json_int_t)(after.questions - before.questions), "cached",
                     (json_int_t)(after.cached - before.cached), "retries",
                     (json_int_t)(after.retries - before.retries), "failed",
                     (json_int_t)(after.failed - before.failed), "tokens",
                     (json_int_t)(after.tokens - before.tokens));
}
