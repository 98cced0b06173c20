file(GLOB plan CONFIGURE_DEPENDS plan/*.c look/*.c calibrate/*.c)
add_library(proto STATIC bulk_copy.c error.c extents.c fields.c flags.c message.c pixels.c segment.c settings.c warnings.c
                         ${plan})
target_link_libraries(proto PUBLIC PkgConfig::jansson Threads::Threads m)
