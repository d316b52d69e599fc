// relay(function) calls the function from a frame of WORDS words.
        .text
        .globl  relay
        .type   relay, @function
relay:
        .cfi_startproc
        sub     $8*WORDS, %rsp
        .cfi_adjust_cfa_offset 8*WORDS
        call    *%rdi
        add     $8*WORDS, %rsp
        .cfi_adjust_cfa_offset -8*WORDS
        ret
        .cfi_endproc
        .size   relay, .-relay

        .section .note.GNU-stack, "", @progbits
