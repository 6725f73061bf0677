#include "cli/dispatch.h"

int main(int argc, char **argv)
{
    return hp_dispatch(argv + (argc > 0));
}
