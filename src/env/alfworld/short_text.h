/* What the official text says of a room and of a receptacle, in far fewer tokens. */
#pragma once

#include "env/home/wording.h"

HpHomeWrite hp_alfworld_introduce_briefly, hp_alfworld_describe_briefly;
