// Embeds the fatbins that the selftest loads by hand.

  .section .rodata
.irp name, kernels, only_sm_75, only_sm_90
  .balign 16
  .globl selftest_\name
selftest_\name:
  .incbin "\name\().fatbin"
.endr

  .section .note.GNU-stack, "", %progbits
