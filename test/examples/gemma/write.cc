// Writes model.gguf, a tiny Gemma 4 that llama.cpp has quantised, and expected.json,
// what llama.cpp's experts make of the example's tokens. In this folder, with conda-forge's build:
//
//   g++ -std=c++20 write.cc -o /tmp/write -I$P/include -L$P/lib -Wl,-rpath,$P/lib -lllama -lggml
//       -lggml-base && /tmp/write
//
// Attention adds nothing in this model, so a token's embedding is what the experts' layer sees.
#include <gguf.h>
#include <llama.h>

#include <cmath>
#include <cstdio>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int kD = 256, kExperts = 4, kTop = 2, kWidth = 32, kHead = 32, kTokens = 8;

void describe(gguf_context* file) {
  gguf_set_val_str(file, "general.architecture", "gemma4");
  gguf_set_val_str(file, "tokenizer.ggml.model", "none");
  gguf_set_val_f32(file, "gemma4.attention.layer_norm_rms_epsilon", 0.05f);
  const bool slides[] = {true, false};  // llama.cpp needs a block of each kind.
  gguf_set_arr_data(file, "gemma4.attention.sliding_window_pattern", GGUF_TYPE_BOOL, slides, 2);
  const std::map<std::string, int> sizes = {{"vocab_size", kTokens},
                                            {"block_count", 2},
                                            {"context_length", 64},
                                            {"embedding_length", kD},
                                            {"embedding_length_per_layer_input", 0},
                                            {"feed_forward_length", kWidth},
                                            {"expert_count", kExperts},
                                            {"expert_used_count", kTop},
                                            {"expert_feed_forward_length", kWidth},
                                            {"attention.head_count", 1},
                                            {"attention.sliding_window", 16},
                                            {"attention.key_length", kHead},
                                            {"attention.value_length", kHead},
                                            {"attention.key_length_swa", kHead},
                                            {"attention.value_length_swa", kHead}};
  for (const auto& [key, size] : sizes) gguf_set_val_u32(file, ("gemma4." + key).c_str(), size);
}

void writeFloats(const char* path) {
  gguf_context* const file = gguf_init_empty();
  ggml_context* const memory = ggml_init({.mem_size = 1 << 24});
  std::mt19937 random(1);
  // Uniform within `spread` of `mean`. The sizes start with the last axis.
  const auto add = [&](std::string name, std::vector<int64_t> sizes, float mean, float spread) {
    ggml_tensor* const tensor = ggml_new_tensor(memory, GGML_TYPE_F32, sizes.size(), sizes.data());
    auto* const values = static_cast<float*>(tensor->data);
    for (int i = 0; i < ggml_nelements(tensor); ++i) {
      values[i] = mean + spread * (random() * 0x1p-31 - 1);
    }
    gguf_add_tensor(file, ggml_set_name(tensor, name.c_str()));
    return values;
  };
  describe(file);
  float* const embeddings = add("token_embd.weight", {kD, kTokens}, 0, 0);
  for (int at = 0; at < kD * kTokens; ++at) {
    embeddings[at] = std::sin((at / kD + 1.0) * (at % kD) * (at % kD)) / std::sqrt(kD);
  }
  add("output_norm.weight", {kD}, 1, 0);
  add("rope_freqs.weight", {kHead / 2}, 1, 0);
  for (const std::string block : {"blk.0.", "blk.1."}) {
    const auto addAll = [&](std::vector<const char*> names, std::vector<int64_t> sizes,
                            float value) {
      for (const char* name : names) add(block + name + ".weight", sizes, value, 0);
    };
    addAll({"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"}, {kD}, 1);
    addAll({"attn_q_norm", "attn_k_norm"}, {kHead}, 1);
    addAll({"attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"}, {kD, kHead}, 0);
    addAll({"attn_output", "ffn_down"}, {kHead, kD}, 0);
  }
  const std::string block = "blk.0.";
  for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) {
    add(block + name + ".weight", {kD}, 1, 0.8);
  }
  add(block + "ffn_gate_inp.weight", {kD, kExperts}, 0, 2);
  add(block + "ffn_gate_inp.scale", {kD}, 1, 0.8);
  add(block + "ffn_gate_up_exps.weight", {kD, 2 * kWidth, kExperts}, 0, 0.1);
  add(block + "ffn_down_exps.weight", {kWidth, kD, kExperts}, 0, 50);
  add(block + "ffn_down_exps.scale", {kExperts}, 1, 0.5);
  gguf_write_to_file(file, path, false);
}

bool convert(const char* from, const char* to, llama_ftype type) {
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = type;
  params.allow_requantize = true;
  params.token_embedding_type = params.output_tensor_type = GGML_TYPE_F32;
  return llama_model_quantize(from, to, &params) == 0;
}

std::map<std::string, std::vector<float>> seen;

// Keeps the first row of each step of the experts.
bool watch(ggml_tensor* tensor, bool asks, void*) {
  if (asks) return std::string(tensor->name).starts_with("ffn_moe_");
  std::vector<float>& values = seen[tensor->name] = std::vector<float>(tensor->ne[0]);
  for (int i = 0; i < tensor->ne[0]; ++i) {
    values[i] = tensor->type == GGML_TYPE_I32 ? static_cast<int32_t*>(tensor->data)[i]
                                              : static_cast<float*>(tensor->data)[i];
  }
  return true;
}

}  // namespace

// llama.cpp rounds activations to 8 bits beside quantised weights, so it runs on an expanded copy.
int main() {
  const char* const floats = "floats.gguf";
  ggml_backend_load_all();
  writeFloats(floats);
  if (!convert(floats, "model.gguf", LLAMA_FTYPE_MOSTLY_Q5_K_S)) return 1;
  if (!convert("model.gguf", floats, LLAMA_FTYPE_ALL_F32)) return 1;
  llama_model* const model = llama_model_load_from_file(floats, llama_model_default_params());
  llama_context_params params = llama_context_default_params();
  params.cb_eval = watch;
  llama_context* const context = llama_init_from_model(model, params);
  std::remove(floats);
  if (!context) return 1;

  FILE* const json = std::fopen("expected.json", "w");
  for (llama_token token = 0; token < kTokens; ++token) {
    if (llama_decode(context, llama_batch_get_one(&token, 1)) != 0) return 1;
    const std::vector<float>& y = seen.at("ffn_moe_out-0");
    std::fprintf(json, "%s\n  [%d, %g, %.6f, %.3f, %.3f]", token == 0 ? "[" : ",", token,
                 seen.at("ffn_moe_topk-0")[0], seen.at("ffn_moe_weights_norm-0")[0],
                 std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0)), y[0]);
  }
  std::fprintf(json, "\n]\n");
  return std::fclose(json);
}
