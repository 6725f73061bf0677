/* What only the whole of a log can tell about each of its records: whether it was won, which takes
 * the scale of the rewards, and whether a later record carries on from it. */
#pragma once

#include "chat/log.h"

typedef enum {
    HP_OUTCOME_NONE,     /* the record has none */
    HP_OUTCOME_UNSCORED, /* it has null for one, or a reward on an unknown scale */
    HP_OUTCOME_WON,
    HP_OUTCOME_LOST,
} HpOutcome;

typedef struct {
    HpLogPlace place;
    /* The same for all trials of a task: a hash of its id, or else of how the conversation opens.
     */
    uint64_t task;
    double reward;
    uint64_t hash; /* this and `marks` are the visitor's own */
    uint8_t marks;
    uint8_t outcome; /* an HpOutcome */
    bool is_preference;
} HpLogRow;

typedef struct {
    GArray *rows; /* HpLogRow, in the file's order, without those that were skipped or carried on */
    bool has_outcomes; /* some row is won or lost */
    /* If there are rewards other than 0 and 1, and nothing says which are wins: their range, in
     * words. Else NULL. */
    char *unknown_scale;
} HpLogSurvey;

void hp_log_survey_clear(HpLogSurvey *survey);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpLogSurvey, hp_log_survey_clear)

typedef struct {
    /* As in HpLogVisitor. It may fill in its part of the row. */
    bool (*accept)(void *data, HpLogEntry *entry, HpLogRow *row, GError **fault);
    void (*skipped)(void *data, size_t number, const char *fault);
    void *data;
} HpSurveyVisitor;

/* Reads the log through. `min_reward` is the least reward of a win, as the user wrote it, or NULL.
 * The survey is zeroed at first, and is to be cleared either way. */
bool hp_log_survey(HpLog *log, const char *min_reward, HpSurveyVisitor visitor, HpLogSurvey *survey,
                   GError **error);
