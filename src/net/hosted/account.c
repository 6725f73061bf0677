#include "net/hosted/account.h"

HpBill hp_bill_since(HpBill before, HpBill now)
{
    return (HpBill){now.questions - before.questions, now.cached - before.cached,
                    now.retries - before.retries, now.failed - before.failed,
                    now.tokens - before.tokens};
}

json_t *hp_bill_json_new(HpBill bill)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "questions", (json_int_t)bill.questions, "cached",
                     (json_int_t)bill.cached, "retries", (json_int_t)bill.retries, "failed",
                     (json_int_t)bill.failed, "tokens", (json_int_t)bill.tokens);
}
