/* The text of each page: byte for byte as the original's text mode gives it, or in few tokens. */
#pragma once

#include "env/webshop/browser.h"

/* `reward` is shown only after a purchase. */
char *hp_shop_page_dup(const HpShopBrowser *browser, double reward);

/* `reward` is shown only after a purchase. */
char *hp_shop_short_page_dup(const HpShopBrowser *browser, double reward);
