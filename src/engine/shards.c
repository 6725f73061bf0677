/* GPUs that are linked do this among themselves. Otherwise it goes through the hosts' memory: in
 * each round, every rank works on one piece of its shard, so all links carry data at once. */
#include "engine/shards.h"

#include "engine/weights.h"

enum { ROUND_FLOATS = 1 << 22 }; /* of all ranks' pieces together */

typedef struct {
    size_t n_ranks, piece_floats;
    float *sent, *received; /* a piece for each rank */
    HpRankBuffer *out, *in;
} Rounds;

static Rounds rounds_begin(void)
{
    size_t n = hp_cluster()->n_ranks, piece_floats = ROUND_FLOATS / n;
    return (Rounds){n,
                    piece_floats,
                    g_new(float, ROUND_FLOATS),
                    g_new0(float, ROUND_FLOATS),
                    g_new(HpRankBuffer, n),
                    g_new(HpRankBuffer, n)};
}

static void rounds_clear(Rounds *rounds)
{
    g_free(rounds->sent);
    g_free(rounds->received);
    g_free(rounds->out);
    g_free(rounds->in);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rounds, rounds_clear)

/* The part of a rank's shard that a round works on. The first rank's shard is the longest, so its
 * piece is empty only once all are. */
static HpShare piece_of(const HpEngine *engine, const Rounds *rounds, size_t rank, size_t round)
{
    HpShare shard = hp_share_of(engine->n_trained, rank);
    return hp_overlap(shard, shard.first + round * rounds->piece_floats, rounds->piece_floats);
}

static size_t length(HpShare share)
{
    return share.end - share.first;
}

static HpRankBuffer buffer_of(float *values, HpShare share)
{
    return (HpRankBuffer){values, length(share) * sizeof *values};
}

static void sum_through_host(HpEngine *engine)
{
    g_auto(Rounds) rounds = rounds_begin();
    for (size_t round = 0; length(piece_of(engine, &rounds, 0, round)) > 0; round++) {
        HpShare own = piece_of(engine, &rounds, hp_cluster()->rank, round);
        for (size_t rank = 0; rank < rounds.n_ranks; rank++) {
            HpShare piece = piece_of(engine, &rounds, rank, round);
            rounds.out[rank] = buffer_of(rounds.sent + rank * rounds.piece_floats, piece);
            rounds.in[rank] = buffer_of(rounds.received + rank * rounds.piece_floats, own);
            if (length(piece) > 0)
                hp_engine_read(engine, HP_STATE_GRADIENT, piece.first, length(piece),
                               rounds.out[rank].data);
        }
        hp_cluster_exchange(rounds.out, rounds.in);
        for (size_t rank = 1; rank < rounds.n_ranks; rank++)
            for (size_t i = 0; i < length(own); i++)
                rounds.received[i] += rounds.received[rank * rounds.piece_floats + i];
        if (length(own) > 0)
            hp_engine_write(engine, HP_STATE_GRADIENT, own.first, length(own), rounds.received);
    }
}

static bool is_linked(const HpEngine *engine)
{
    return engine->kernels->gpu && engine->kernels->gpu->link(engine->device);
}

void hp_shards_sum_gradient(HpEngine *engine)
{
    if (is_linked(engine))
        engine->kernels->gpu->sum_shards(engine->device, engine->states[HP_STATE_GRADIENT],
                                         engine->n_trained);
    else
        sum_through_host(engine);
    HpShare shard = hp_own_shard(engine);
    hp_engine_write(engine, HP_STATE_GRADIENT, 0, shard.first, NULL);
    hp_engine_write(engine, HP_STATE_GRADIENT, shard.end, engine->n_trained - shard.end, NULL);
}

void hp_shards_spread_weights(HpEngine *engine)
{
    if (is_linked(engine)) {
        engine->kernels->gpu->spread_shards(engine->device, engine->states[HP_STATE_WEIGHTS],
                                            engine->n_trained);
        return;
    }
    g_auto(Rounds) rounds = rounds_begin();
    for (size_t round = 0; length(piece_of(engine, &rounds, 0, round)) > 0; round++) {
        HpShare own = piece_of(engine, &rounds, hp_cluster()->rank, round);
        if (length(own) > 0)
            hp_engine_read(engine, HP_STATE_WEIGHTS, own.first, length(own), rounds.sent);
        for (size_t rank = 0; rank < rounds.n_ranks; rank++) {
            rounds.out[rank] = buffer_of(rounds.sent, own);
            rounds.in[rank] = buffer_of(rounds.received + rank * rounds.piece_floats,
                                        piece_of(engine, &rounds, rank, round));
        }
        hp_cluster_exchange(rounds.out, rounds.in);
        for (size_t rank = 0; rank < rounds.n_ranks; rank++) {
            HpShare piece = piece_of(engine, &rounds, rank, round);
            if (length(piece) > 0)
                hp_engine_write(engine, HP_STATE_WEIGHTS, piece.first, length(piece),
                                rounds.in[rank].data);
        }
    }
}

/* `values` is [offset, offset + n) of a vector, with the own shard's part filled in. Fills the
 * rest. */
static void gather_other_shards(const HpEngine *engine, size_t offset, size_t n, float *values)
{
    size_t n_ranks = hp_cluster()->n_ranks;
    g_autofree HpRankBuffer *out = g_new0(HpRankBuffer, n_ranks);
    g_autofree HpRankBuffer *in = g_new0(HpRankBuffer, n_ranks);
    HpShare own = hp_overlap(hp_own_shard(engine), offset, n);
    for (size_t rank = 0; rank < n_ranks; rank++) {
        if (rank == hp_cluster()->rank)
            continue;
        HpShare part = hp_overlap(hp_share_of(engine->n_trained, rank), offset, n);
        out[rank] = buffer_of(values + (own.first - offset), own);
        in[rank] = buffer_of(values + (part.first - offset), part);
    }
    hp_cluster_exchange(out, in);
}

/* ---- Reading and writing ---- */

/* The part of a vector that this rank holds. */
static HpShare held_part(const HpEngine *engine, HpState state)
{
    return state >= HP_STATE_MOMENT1 ? hp_own_shard(engine) : (HpShare){0, engine->n_trained};
}

float *hp_state_at(const HpEngine *engine, HpState state, size_t offset)
{
    return engine->states[state] + (offset - held_part(engine, state).first);
}

void hp_engine_read(const HpEngine *engine, HpState state, size_t offset, size_t n, float *values)
{
    g_assert(offset + n <= engine->n_trained);
    HpShare part = hp_overlap(held_part(engine, state), offset, n);
    if (part.end > part.first)
        engine->kernels->download(engine->device, values + (part.first - offset),
                                  hp_state_at(engine, state, part.first), part.end - part.first);
    if (state >= HP_STATE_MOMENT1 && n > 0)
        gather_other_shards(engine, offset, n, values);
}

void hp_engine_write(HpEngine *engine, HpState state, size_t offset, size_t n, const float *values)
{
    g_assert(offset + n <= engine->n_trained);
    HpShare part = hp_overlap(held_part(engine, state), offset, n);
    if (part.end == part.first)
        return;
    float *place = hp_state_at(engine, state, part.first);
    if (values)
        engine->kernels->upload(engine->device, place, values + (part.first - offset),
                                part.end - part.first);
    else
        engine->kernels->zero(engine->device, place, (part.end - part.first) * sizeof(float));
    if (state == HP_STATE_WEIGHTS)
        hp_weights_changed(engine);
}
