#include "base/halt.h"

#include <stdatomic.h>

static atomic_bool is_asked, has_cut;

void hp_halt(void)
{
    is_asked = true;
}

bool hp_halt_is_asked(void)
{
    return is_asked;
}

bool hp_halt_cuts(void)
{
    if (!is_asked)
        return false;
    has_cut = true;
    return true;
}

bool hp_halt_has_cut(void)
{
    return has_cut;
}
