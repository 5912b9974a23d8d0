/* Additions to the linker's default script. They only save page faults, at every start of every
   program, so a pattern that stops matching does no harm. */

/* Up to here is faulted in at once. */
SECTIONS {
  HIDDEN(heddle_early_end = .);
} INSERT AFTER .rodata;

/* The code that a plain start does not run, out of the way of the code that it does. */
SECTIONS {
  .text.later : {
    *(.text.unlikely.*heddle* .text.unlikely.*4core3* .text.unlikely.*4core9panicking* .text.la_version .text._dl_*tls*)
    *(.text.*ld_heddle7listing* .text.*ld_heddle4help* .text.*ld_heddle7command* .text.*ld_heddle8handover*)
    *(.text.*ld_heddle7reports11diagnostics* .text.*ld_heddle7options* .text.heddle_compartment_* .text._rtld_*)
    *(.text.*heddle_link4open* .text.*heddle_link5close* .text.*heddle_link7collect* .text.*heddle_link5query*)
    *(.text.*heddle_link4walk* .text.*heddle_link4fork* .text.*heddle_link7inspect* .text.*heddle_link5audit8bindings*)
    *(.text.*heddle_link*traced_plt* .text.*heddle_link5audit7auditor* .text.*heddle_link5turns6Worker*)
    *(.text.*launch_plan6record* .text.*launch_plan6replay* .text.*launch_plan5store* .text.*launch_plan3key3Key*)
    *(.text.*heddle_glibc5dlfcn* .text.*tunables5parse* .text.*list_tunables* .text.*stand_ins7threads*)
    *(.text.*4core3fmt* .text.*5alloc3fmt* .text.*4core5slice4sort* .text.*4core7unicode* .text.*4core3str*)
    *(.text.*after_fork* .text.*before_fork* .text.*trace_scopes* .text.*trace_mapping* .text.*UniqueSymbols*)
    *(.text.*parse_size* .text.*heddle_glibc4host9callbacks* .text.*heddle_link5error* .text.*heddle_tls7dynamic*)
    *(.text.*unlist* .text.*Scope9set_index* .text.*3fmt17h*)
  }
} INSERT AFTER .eh_frame;

/* The large arrays come last, and first among them the one whose start is in use. Everything that
   a start writes then lies together, and is faulted in at once. */
SECTIONS {
  .bss.large : {
    HIDDEN(heddle_early_bss_end = . + 64);
    *(.bss.*4arch7OFFSETS*)
    *(.bss.*4heap12LATER_ARENAS* .bss.*4heap11SPARE_ARENA*)
  }
} INSERT AFTER .bss;
