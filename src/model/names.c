#include "model/names.h"

#include "model/arch/family.h"

static const HpName usual_names[] = {
    {HP_BLOCK_NONE, HP_EMBEDDING, "embed_tokens.", "token_embd."},
    {HP_BLOCK_NONE, HP_NORM, "norm.", "output_norm."},
    {HP_BLOCK_NONE, HP_HEAD, "lm_head.", "output."},
    {HP_BLOCK_NONE, HP_LAYER_EMBEDDING, "embed_tokens_per_layer.", "per_layer_token_embd."},
    {HP_BLOCK_NONE, HP_LAYER_PROJECTION, "per_layer_model_projection.", "per_layer_model_proj."},
    {HP_BLOCK_NONE, HP_INNER_NORM, "per_layer_projection_norm.", "per_layer_proj_norm."},

    {HP_BLOCK_ATTENTION, HP_NORM, "input_layernorm.", "attn_norm."},
    {HP_BLOCK_ATTENTION, HP_Q, "self_attn.q_proj.", "attn_q."},
    {HP_BLOCK_ATTENTION, HP_K, "self_attn.k_proj.", "attn_k."},
    {HP_BLOCK_ATTENTION, HP_V, "self_attn.v_proj.", "attn_v."},
    {HP_BLOCK_ATTENTION, HP_OUT, "self_attn.o_proj.", "attn_output."},
    {HP_BLOCK_ATTENTION, HP_Q_NORM, "self_attn.q_norm.", "attn_q_norm."},
    {HP_BLOCK_ATTENTION, HP_K_NORM, "self_attn.k_norm.", "attn_k_norm."},
    {HP_BLOCK_ATTENTION, HP_POST_NORM, "post_attention_layernorm.", "post_attention_norm."},

    {HP_BLOCK_DELTA_NET, HP_NORM, "input_layernorm.", "attn_norm."},
    {HP_BLOCK_DELTA_NET, HP_IN, "linear_attn.in_proj_qkv.", "attn_qkv."},
    {HP_BLOCK_DELTA_NET, HP_GATE, "linear_attn.in_proj_z.", "attn_gate."},
    {HP_BLOCK_DELTA_NET, HP_BETA, "linear_attn.in_proj_b.", "ssm_beta."},
    {HP_BLOCK_DELTA_NET, HP_ALPHA, "linear_attn.in_proj_a.", "ssm_alpha."},
    {HP_BLOCK_DELTA_NET, HP_CONV, "linear_attn.conv1d.", "ssm_conv1d."},
    {HP_BLOCK_DELTA_NET, HP_A_LOG, "linear_attn.A_log", "ssm_a"},
    {HP_BLOCK_DELTA_NET, HP_DT_BIAS, "linear_attn.dt_bias", "ssm_dt.bias"},
    {HP_BLOCK_DELTA_NET, HP_INNER_NORM, "linear_attn.norm.", "ssm_norm."},
    {HP_BLOCK_DELTA_NET, HP_OUT, "linear_attn.out_proj.", "ssm_out."},

    {HP_BLOCK_MAMBA, HP_NORM, "norm.", "attn_norm."},
    {HP_BLOCK_MAMBA, HP_IN, "mixer.in_proj.", "ssm_in."},
    {HP_BLOCK_MAMBA, HP_CONV, "mixer.conv1d.", "ssm_conv1d."},
    {HP_BLOCK_MAMBA, HP_A_LOG, "mixer.A_log", "ssm_a"},
    {HP_BLOCK_MAMBA, HP_DT_BIAS, "mixer.dt_bias", "ssm_dt.bias"},
    {HP_BLOCK_MAMBA, HP_SKIP, "mixer.D", "ssm_d"},
    {HP_BLOCK_MAMBA, HP_INNER_NORM, "mixer.norm.", "ssm_norm."},
    {HP_BLOCK_MAMBA, HP_OUT, "mixer.out_proj.", "ssm_out."},

    {HP_BLOCK_CONVOLUTION, HP_NORM, "operator_norm.", "attn_norm."},
    {HP_BLOCK_CONVOLUTION, HP_IN, "conv.in_proj.", "shortconv.in_proj."},
    {HP_BLOCK_CONVOLUTION, HP_CONV, "conv.conv.", "shortconv.conv."},
    {HP_BLOCK_CONVOLUTION, HP_OUT, "conv.out_proj.", "shortconv.out_proj."},

    {HP_BLOCK_MLP, HP_NORM, "post_attention_layernorm.", "ffn_norm."},
    {HP_BLOCK_MLP, HP_GATE, "mlp.gate_proj.", "ffn_gate."},
    {HP_BLOCK_MLP, HP_UP, "mlp.up_proj.", "ffn_up."},
    {HP_BLOCK_MLP, HP_OUT, "mlp.down_proj.", "ffn_down."},
    {HP_BLOCK_MLP, HP_POST_NORM, "post_feedforward_layernorm.", "post_ffw_norm."},
    {HP_BLOCK_MLP, HP_LAYER_SCALE, "layer_scalar", "layer_output_scale.weight"},

    {HP_BLOCK_EXPERTS, HP_NORM, "post_attention_layernorm.", "ffn_norm."},
    {HP_BLOCK_EXPERTS, HP_ROUTER, "mlp.gate.", "ffn_gate_inp."},
    {HP_BLOCK_EXPERTS, HP_EXPERT_GATE, "mlp.experts.#.gate_proj.", "ffn_gate_exps."},
    {HP_BLOCK_EXPERTS, HP_EXPERT_UP, "mlp.experts.#.up_proj.", "ffn_up_exps."},
    {HP_BLOCK_EXPERTS, HP_EXPERT_DOWN, "mlp.experts.#.down_proj.", "ffn_down_exps."},
    {HP_BLOCK_EXPERTS, HP_SHARED_ROUTER, "mlp.shared_expert_gate.", "ffn_gate_inp_shexp."},
    {HP_BLOCK_EXPERTS, HP_SHARED_GATE, "mlp.shared_expert.gate_proj.", "ffn_gate_shexp."},
    {HP_BLOCK_EXPERTS, HP_SHARED_UP, "mlp.shared_expert.up_proj.", "ffn_up_shexp."},
    {HP_BLOCK_EXPERTS, HP_SHARED_DOWN, "mlp.shared_expert.down_proj.", "ffn_down_shexp."},
    {HP_BLOCK_EXPERTS, HP_ROUTER_BIAS, "mixer.gate.e_score_correction_bias", "exp_probs_b.bias"},

    {HP_BLOCK_LAYER_INPUT, HP_GATE, "per_layer_input_gate.", "inp_gate."},
    {HP_BLOCK_LAYER_INPUT, HP_OUT, "per_layer_projection.", "proj."},
    {HP_BLOCK_LAYER_INPUT, HP_POST_NORM, "post_per_layer_input_norm.", "post_norm."},
    {HP_BLOCK_LAYER_INPUT, HP_LAYER_SCALE, "layer_scalar", "layer_output_scale.weight"},
    {0},
};

/* Fills in the names that are still missing. */
static void look_in(const HpName *names, HpName *found)
{
    for (; names && (names->name || names->gguf_name); names++) {
        if (names->kind != found->kind || names->role != found->role)
            continue;
        found->name = found->name ? found->name : names->name;
        found->gguf_name = found->gguf_name ? found->gguf_name : names->gguf_name;
        return;
    }
}

HpName hp_name_find(const HpModelConfig *config, HpBlockKind kind, HpRole role)
{
    HpName found = {kind, role, NULL, NULL};
    look_in(hp_family_of(config)->names, &found);
    look_in(usual_names, &found);
    g_assert(found.name && found.gguf_name);
    return found;
}
