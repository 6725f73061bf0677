# `make sanitize` runs none of these.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ${HAIRPIN_SANITIZE})

# bench/NAME.c becomes the program bench_NAME.
foreach(name browser environment exec own_agent searchqa webshop_grow webshop_search)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE env)
endforeach()

# docs/serving.md describes this one.
add_executable(bench_serve serve.c)
target_link_libraries(bench_serve PRIVATE cli)

# docs/chat.md describes this one.
add_executable(bench_prompts prompts.c)
target_link_libraries(bench_prompts PRIVATE cli)

# These are run by bench/peers, which docs/testing.md describes.
add_custom_target(bench_peers DEPENDS hairpin)
foreach(name whole_step logs gguf long_episode first_token products gpu_rates)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE cli)
  add_dependencies(bench_peers bench_${name})
endforeach()

# docs/evaluating.md describes this one.
add_executable(bench_report report.c)
target_link_libraries(bench_report PRIVATE report)

# docs/hardware.md describes this one.
add_executable(bench_attention attention.c)
target_link_libraries(bench_attention PRIVATE kernels)
