/* Groups the code by who runs it. Mapped code is most of a server's memory, and the kernel maps it in runs of 64 KiB
   and more, so functions that are scattered among unused ones cost many times their size.

   A function goes to the first group with a word of its mangled name, or else stays in .text. A word that is stale or
   missing costs only memory: `load/run peers` shows how much. */
SECTIONS {
  .text.grouped : {
    /* Small functions that every process runs, whatever crate their names mention. `_R` is the standard library. */
    *(.text._R*)
    *(
      .text.*drop_in_place* .text.*clap_builder..derive* .text.*clap_builder6output5usage*
      .text.*registration7serving* .text.*registration..serving* .text.*jiff9timestamp* .text.*of_this_pod*
      .text.*DisplayValue* .text.*RF$T$u20$as$u20$core..fmt..Debug* .text.*verdict_engine..*fmt..Debug*
      .text.*alloc..*fmt..Debug*
    )

    /* The commands, error messages, kubeconfig files, and rare algorithms. */
    *(
      .text.*verdict_commands* .text.*similar* .text.*miette* .text.*indicatif* .text.*json_patch*
      .text.*clap_complete* .text.*clap_builder6output* .text.*clap_builder5error* .text.*console*
      .text.*owo_colors* .text.*textwrap* .text.*unicode_* .text.*schemars* .text.*tempfile* .text.*saphyr*
      .text.*annotate_snippets* .text.*jsonpath* .text.*pest* .text.*fmt..Debug* .text.*webpki3crl*
      .text.*webpki..crl* .text.*tonic_reflection* .text.*prost_types*
    )
    *p521*.o(.text) *edwards25519_scalarmul*.o(.text) *mldsa*.o(.text) *sha1-*.o(.text)

    /* Exporting traces. */
    *(
      .text.*opentelemetry* .text.*tonic9transport* .text.*tonic..transport*
    )

    /* Talking to a cluster. */
    *(
      .text.*kube* .text.*k8s_openapi* .text.*verdict_cluster* .text.*tower_http* .text.*hyper_rustls*
      .text.*hyper_timeout* .text.*client..legacy* .text.*client6legacy* .text.*verdict_adapter12registration*
      .text.*verdict_adapter..registration* .text.*rcgen* .text.*yasna*
    )

    /* CEL, and the larger policy kinds. */
    *(
      .text.*antlr* .text.*verdict_cel* .text.*_ZN3cel* .text.*$cel..* .text.*regex* .text.*aho_corasick*
      .text.*kinds..vap* .text.*kinds3vap* .text.*jiff* .text.*ownership* .text.*node_restriction*
    )

    /* The service. */
    *(
      .text.*verdict_engine* .text.*verdict_decision* .text.*verdict_value4yaml* .text.*granit*
      .text.*walkdir* .text.*moka* .text.*crossbeam* .text.*serde_core* .text.*serde_json2de*
      .text.*serde_json..de* .text.*slice4sort* .text.*btree* .text.*encoding_rs* .text.*num_bigint*
    )

    /* The adapter. */
    *(
      .text.*verdict_adapter* .text.*verdict_client* .text.*h26client* .text.*h2..client*
    )
  }
} INSERT AFTER .text;
