"""The live service: HL7 and FHIR in; CDS Hooks cards, a worklist and monitoring out."""
